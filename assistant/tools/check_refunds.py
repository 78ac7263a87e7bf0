from typing import Literal

from pydantic import Field

from assistant.tools import search_help
from assistant.tools.base import ReadTool, ToolContext, ToolResult
from assistant.tools.order_selection import (
    PagedSelection,
    get_order_numbers,
    look_up_orders,
    report_missing_orders,
    request_sign_in,
)
from assistant.turns.outcomes import build_outcome


class RefundQuestion(PagedSelection):
    """Which orders are meant, and what is asked. Leave out whatever was not said."""

    topic: Literal["status", "amount", "instructions"] = Field(
        default="status", description="instructions: how to send returned books back."
    )


def run_tool(selection: RefundQuestion, context: ToolContext) -> ToolResult:
    if context.is_guest:
        return request_sign_in(TOOL.name)
    resolution = look_up_orders(selection, context)
    numbers = get_order_numbers(resolution.orders)
    result = ToolResult(offset=selection.cursor)
    result.rows = [
        {"order": request.order, "for": request.kind, "refund": request.status}
        for request in context.snapshot.requests
        if request.order in numbers
    ]
    result.rows += [
        {"order": order.number, "for": "shop_refund", "refund": "recorded"}
        for order in resolution.orders
        if order.shop_refunded
    ]
    if resolution.orders or not resolution.missing:
        # An empty list means all of the customer's orders.
        is_all = len(numbers) == len(context.orders) > 1
        result.outcomes.append(
            build_outcome("refunds", [] if is_all else numbers, TOOL.name, topic=selection.topic)
        )
    report_missing_orders(result, resolution, TOOL.name)
    if selection.topic == "instructions":
        # A shop's article often has details, such as a carrier's return code.
        answer = search_help.run_tool(search_help.Question(), context)
        result.outcomes += [outcome for outcome in answer.outcomes if outcome.code == "help"]
    return result


TOOL = ReadTool(
    name="check_refunds",
    does="Shows where the customer's refunds and requests to support stand.",
    use_when="Use it when the customer asks about a refund, its amount or an open return.",
    not_when="Not for the refund rules: use search_help.",
    example="Has my refund been paid?",
    arguments=RefundQuestion,
    run=run_tool,
)
