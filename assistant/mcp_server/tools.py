"""The assistant's tools, from the same declarations as the chat's."""

from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.conf import settings
from django.urls import reverse
from django.utils import translation
from django.utils.translation import gettext as _
from mcp import MCPError, types
from pydantic import BaseModel, Field

from assistant.cards.current import refresh_cards
from assistant.cards.kinds import get_kind
from assistant.cards.terms import CardTerms, build_terms, load_card_orders
from assistant.mcp_server.calls import build_app_entry, start_call, wait_for_turn
from assistant.models import Card, Switch, Turn
from assistant.replies.history import load_reply
from assistant.tools.base import Tool, ToolError
from assistant.tools.registry import TOOLS, get_enabled_tools
from assistant.turns.outcomes import MAX_LISTED_ORDERS, parse_outcomes
from audit.codes import AuditAction
from audit.writer import write_entry
from bookstore.accounts.bearers import PROPOSE, Bearer
from bookstore.core.errors import Refusal
from bookstore.core.masking import mask_card_numbers
from bookstore.core.money import format_money

# The outcomes of a call that the worker refused or could not finish.
ERROR_CODES = {"rate_limited", "limiter_down", "tool_off", "tool_failed", "not_understood"}


class CardLink(BaseModel):
    id: UUID
    kind: str
    order: str | None
    amount: Decimal
    currency: str | None
    route: str = Field(description="self_service, or review if support must approve.")
    notices: list[str] = Field(
        description="Sentences that the card shows, such as why support must look."
    )
    expires_at: datetime
    url: str = Field(description="Where the customer confirms it. Nothing happens until then.")


class Answer(BaseModel):
    reply: str = Field(description="Written by the shop's server, for the customer.")
    cards: list[CardLink]
    cursor: int | None = Field(description="Pass it to the same call for the next orders.")


def get_allowed_tools(bearer: Bearer) -> list[Tool[Any]]:
    return [
        tool
        for tool in get_enabled_tools(Switch.fetch_disabled_names())
        if _has_scope(bearer, tool)
    ]


def _has_scope(bearer: Bearer, tool: Tool[Any]) -> bool:
    return PROPOSE in bearer.scopes or not tool.proposes


def list_tools(bearer: Bearer, params: object) -> types.ListToolsResult:
    answer = Answer.model_json_schema(mode="serialization")
    tools = [
        types.Tool(
            name=tool.name,
            description=tool.description,
            input_schema=tool.arguments.model_json_schema(),
            output_schema=answer,
            annotations=types.ToolAnnotations(
                read_only_hint=not tool.proposes, destructive_hint=False, open_world_hint=False
            ),
        )
        for tool in get_allowed_tools(bearer)
    ]
    return types.ListToolsResult(tools=tools)


def call_tool(bearer: Bearer, params: types.CallToolRequestParams) -> types.CallToolResult:
    tool = TOOLS.get(params.name)
    if tool and not _has_scope(bearer, tool):
        entry = build_app_entry(bearer, tool.name)
        entry.decision, entry.reason = "denied", "insufficient_scope"
        write_entry(entry)
        message = _("This app may only read. To let it prepare requests, connect it again.")
        return _build_error(message)

    # An invalid call still goes to the worker, to be limited and audited, without its arguments.
    arguments, error = _validate_arguments(tool, params.arguments or {}) if tool else (None, "")
    try:
        turn = start_call(bearer, tool.name if tool else AuditAction.UNKNOWN_TOOL, arguments)
    except Refusal as refusal:
        return _build_error(refusal.message)
    wait_for_turn(turn)
    if tool is None:
        raise MCPError(types.INVALID_PARAMS, "There is no such tool.")
    if arguments is None:
        return _build_error(error)
    return _build_result(turn, arguments.get("cursor", 0))


def _validate_arguments(tool: Tool[Any], raw: dict[str, Any]) -> tuple[dict[str, Any] | None, str]:
    """Return the arguments as a turn may store them, or None and an error message."""
    try:
        arguments = tool.validate_arguments(raw).model_dump(exclude_defaults=True)
    except ToolError as error:
        if error.argument:
            return None, f"bad_argument: {error.argument}: {error.advice}."
        names = ", ".join(tool.arguments.model_fields) or "none"
        return None, f"bad_argument: give only these fields: {names}."
    return _sanitize_value(arguments), ""


def _sanitize_value(value: Any) -> Any:
    if isinstance(value, list):
        return [_sanitize_value(item) for item in value]
    if isinstance(value, dict):
        return {name: _sanitize_value(item) for name, item in value.items()}
    return mask_card_numbers(value.replace("\0", "")) if isinstance(value, str) else value


def _build_error(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)


def _build_result(turn: Turn, cursor: int) -> types.CallToolResult:
    refresh_cards(turn.customer_id)
    reply, outcomes = load_reply(turn), parse_outcomes(turn.outcomes)
    # Only open cards have been checked against their orders.
    cards = [card for card in reply.cards if card.state == "open"]
    orders = load_card_orders(cards)
    with translation.override(reply.language):
        terms = [build_terms(card, orders.get(card.order_id)) for card in cards]
        links = list(map(_build_link, cards, terms, strict=True))
        paragraphs = [reply.text, *map(_describe_link, cards, links, terms, strict=True)]
        if reply.shows_fallback_links:
            paragraphs.append(f"{_('My orders')}: {settings.SITE_URL}{reverse('orders')}")
    has_more = any(outcome.code == "orders" and outcome.more for outcome in outcomes)
    next_cursor = cursor + MAX_LISTED_ORDERS if has_more else None
    answer = Answer(reply="\n\n".join(paragraphs), cards=links, cursor=next_cursor)
    refused = any(outcome.code in ERROR_CODES for outcome in outcomes)
    return types.CallToolResult(
        content=[types.TextContent(text=answer.reply)],
        structured_content=answer.model_dump(mode="json"),
        is_error=refused or turn.status == Turn.Status.FAILED,
    )


def _build_link(card: Card, terms: CardTerms) -> CardLink:
    return CardLink(
        id=card.id,
        kind=card.kind,
        order=card.order.number if card.order else None,
        amount=card.amount,
        currency=card.order.currency if card.order else None,
        route=card.route,
        notices=terms.sentences,
        expires_at=card.expires_at,
        url=settings.SITE_URL + reverse("card", args=[card.id]),
    )


def _describe_link(card: Card, link: CardLink, terms: CardTerms) -> str:
    if card.order is None:
        return _("Open the card: %(url)s") % {"url": link.url}
    details = {"order": link.order, "amount": format_money(card.amount, card.order.currency)}
    if get_kind(card.kind).has_exact_amount and card.amount and not terms.is_amount_uncertain:
        text = _("Open the card for order %(order)s, with a refund of %(amount)s: %(url)s")
    else:
        text = _("Open the card for order %(order)s: %(url)s")
    return " ".join([*terms.sentences, text % {"url": link.url, **details}])
