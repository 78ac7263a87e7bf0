from typing import Literal

from pydantic import Field

from assistant.selection.books import find_lines
from assistant.tools.base import ReadTool, ToolContext, ToolResult
from assistant.tools.order_selection import (
    PagedSelection,
    get_order_numbers,
    look_up_orders,
    report_missing_orders,
    request_sign_in,
)
from assistant.turns.outcomes import build_outcome

TITLES_PER_ROW = 3
MAX_TITLE_LENGTH = 60


class OrderQuestion(PagedSelection):
    """Which orders are meant, and what is asked. Leave out whatever was not said."""

    topic: Literal["status", "arrival", "carrier", "tracking", "total", "invoice", "contents"] = (
        Field(default="status", description="What the answer starts with.")
    )


def run_tool(selection: OrderQuestion, context: ToolContext) -> ToolResult:
    if context.is_guest:
        return request_sign_in(TOOL.name)
    # With `numbers`, `titles` only narrow the answer, and select no further order.
    has_numbers = bool(selection.numbers)
    orders_only = selection.model_copy(update={"titles": []}) if has_numbers else selection
    resolution = look_up_orders(orders_only, context)
    result = ToolResult(offset=selection.cursor)
    result.rows = [
        {
            "order": order.number,
            "books": [title[:MAX_TITLE_LENGTH] for title in order.titles[:TITLES_PER_ROW]],
            "status": order.status,
            "total": f"{order.total} {order.currency}",
        }
        for order in resolution.orders
    ]
    if resolution.orders or not resolution.missing:
        numbers = get_order_numbers(resolution.orders)[selection.cursor :]
        line_ids = [
            line.id
            for order in resolution.orders[selection.cursor :]
            for title in selection.titles
            for line in find_lines(title, order)
        ]
        result.outcomes.append(
            build_outcome("orders", numbers, TOOL.name, topic=selection.topic, lines=line_ids)
        )
    report_missing_orders(result, resolution, TOOL.name)
    return result


TOOL = ReadTool(
    name="get_my_orders",
    does="Shows the customer's orders with their parcels, dates, tracking, total and invoice.",
    use_when="Use it when the customer asks about an order: where it is or when it arrives.",
    not_when="Not for money coming back: use check_refunds.",
    example="Where is my order?",
    arguments=OrderQuestion,
    run=run_tool,
)
