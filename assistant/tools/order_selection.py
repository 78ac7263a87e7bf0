"""What the tools that take a selection of orders share."""

from pydantic import Field

from assistant.selection.orders import Resolution, Selection, resolve_selection
from assistant.tools.base import ToolContext, ToolResult
from assistant.turns.outcomes import Outcome, build_outcome
from bookstore.core.errors import RefusalCode
from bookstore.orders.snapshots import OrderSnapshot


class PagedSelection(Selection):
    """Which of the customer's orders are meant. Leave out whatever was not said."""

    cursor: int = Field(default=0, ge=0, le=100_000, description="From an earlier result.")

    @property
    def empty(self) -> bool:
        return not self.as_arguments().keys() - {"cursor", "topic"}


def get_order_numbers(orders: tuple[OrderSnapshot, ...]) -> list[str]:
    return [order.number for order in orders]


def look_up_orders(selection: PagedSelection, context: ToolContext) -> Resolution:
    """A read has no side effects, so an ambiguous `selection` returns every candidate."""
    if selection.empty:
        return Resolution(context.snapshot.orders)
    resolution = resolve_selection(
        selection, context.snapshot.orders, context.focus, lambda order: True
    )
    return Resolution(resolution.orders + resolution.candidates, resolution.missing)


def report_missing_orders(result: ToolResult, resolution: Resolution, tool: str) -> None:
    if resolution.missing:
        result.outcomes.append(build_outcome("not_found", list(resolution.missing), tool))
        result.refused |= dict.fromkeys(resolution.missing, RefusalCode.ORDER_NOT_FOUND)


def request_sign_in(tool: str) -> ToolResult:
    """The result of every order tool for a guest."""
    return ToolResult([Outcome(code="sign_in", tool=tool)], rows=[{"refused": "not_signed_in"}])
