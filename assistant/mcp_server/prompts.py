"""Common requests as prompts, which apps show as commands."""

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from mcp import MCPError, types

from assistant.mcp_server.tools import get_allowed_tools
from assistant.selection.orders import Selection
from assistant.tools.registry import TOOLS
from bookstore.accounts.bearers import Bearer

MAX_ORDER_LENGTH = 200


# The tool that a prompt needs, and its text.
PROMPTS = {
    "track_order": ("get_my_orders", gettext_lazy("Where is my order?")),
    "refund_status": ("check_refunds", gettext_lazy("Where is my refund?")),
    "cancel_order": ("preview_cancellation", gettext_lazy("Cancel an order")),
    "return_books": ("start_return", gettext_lazy("Return a book")),
    "new_address": ("change_address", gettext_lazy("Change the delivery address")),
    "talk_to_a_person": ("ask_human", gettext_lazy("Talk to a person")),
}


def _get_allowed_prompts(bearer: Bearer) -> dict[str, tuple[str, str]]:
    tools = {tool.name for tool in get_allowed_tools(bearer)}
    return {name: (tool, str(text)) for name, (tool, text) in PROMPTS.items() if tool in tools}


def _takes_order(tool: str) -> bool:
    return issubclass(TOOLS[tool].arguments, Selection)


def list_prompts(bearer: Bearer, params: object) -> types.ListPromptsResult:
    order = types.PromptArgument(
        name="order", description=_("An order number or a book's title"), required=False
    )
    prompts = [
        types.Prompt(
            name=name, title=text, description=text, arguments=[order] if _takes_order(tool) else []
        )
        for name, (tool, text) in _get_allowed_prompts(bearer).items()
    ]
    return types.ListPromptsResult(prompts=prompts)


def get_prompt(bearer: Bearer, params: types.GetPromptRequestParams) -> types.GetPromptResult:
    if (prompt := _get_allowed_prompts(bearer).get(params.name)) is None:
        raise MCPError(types.INVALID_PARAMS, "There is no such prompt.")
    order = (params.arguments or {}).get("order", "").strip()
    if len(order) > MAX_ORDER_LENGTH or not order.isprintable():
        raise MCPError(
            types.INVALID_PARAMS, f"order: one line of up to {MAX_ORDER_LENGTH} letters."
        )
    tool, *lines = prompt
    if order and _takes_order(tool):
        lines.append(_("The order: %(order)s") % {"order": order})
    lines.append(_("Use %(tool)s, and give me any link that it returns.") % {"tool": tool})
    content = types.TextContent(text="\n".join(lines))
    return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=content)])
