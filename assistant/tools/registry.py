"""The registry of tools. A new tool's name must also be in grants.sql, for its audit entries."""

from collections.abc import Collection, Sequence
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from assistant.tools import (
    ask_human,
    change_address,
    check_refunds,
    find_books,
    get_my_orders,
    preview_cancellation,
    report_problem,
    search_help,
    start_return,
    withdraw_request,
)
from assistant.tools.base import ProposingTool, ReadTool, Tool


def build_registry(tools: Sequence[Tool[Any]]) -> dict[str, Tool[Any]]:
    for tool in tools:
        if not isinstance(tool, ReadTool | ProposingTool):
            raise ImproperlyConfigured(f"{tool.name} must be a ReadTool or a ProposingTool.")
    if len({tool.name.partition("_")[0] for tool in tools}) < len(tools):
        raise ImproperlyConfigured("Two tools share a verb, which small models confuse.")
    return {tool.name: tool for tool in tools}


TOOLS = build_registry(
    [
        get_my_orders.TOOL,
        check_refunds.TOOL,
        search_help.TOOL,
        find_books.TOOL,
        preview_cancellation.TOOL,
        start_return.TOOL,
        report_problem.TOOL,
        change_address.TOOL,
        withdraw_request.TOOL,
        ask_human.TOOL,
    ]
)

if unknown := set(settings.TOOLS_OFF) - TOOLS.keys():
    raise ImproperlyConfigured(f"BOOKSTORE_TOOLS_OFF names no tool: {', '.join(sorted(unknown))}.")
if settings.TOOL_CHOICE not in {"free", "required", *TOOLS.keys() - set(settings.TOOLS_OFF)}:
    raise ImproperlyConfigured("BOOKSTORE_TOOL_CHOICE must be free, required or a tool in use.")


def get_enabled_tools(disabled_switches: Collection[str] = ()) -> list[Tool[Any]]:
    disabled = {*disabled_switches, *settings.TOOLS_OFF}
    return [tool for name, tool in TOOLS.items() if name not in disabled]
