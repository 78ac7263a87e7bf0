"""The proposal that a tool makes for an order. One tool proposes both kinds of cancellation."""

from collections.abc import Mapping

from assistant.cards.kinds import find_kind_by_tool, get_kind
from assistant.cards.propose import Proposal, evaluate_proposal
from bookstore.core.action_kinds import ActionKind
from bookstore.core.errors import Refusal
from bookstore.orders.snapshots import CustomerSnapshot, OrderSnapshot


def get_selectable_copies(tool: str, order: OrderSnapshot) -> dict[int, int]:
    """The copies that a card of `tool` can select, by line id."""
    code = _get_kind_code(tool)
    if code == ActionKind.CANCELLATION:
        code = ActionKind.ITEM_CANCELLATION
    return get_kind(code).get_eligible_copies(order)


def evaluate_tool_proposal(
    tool: str,
    order: OrderSnapshot,
    customer: CustomerSnapshot,
    selected: Mapping[int, int] | None = None,
    options: Mapping[str, str] | None = None,
) -> Proposal | Refusal:
    """Raises KeyError if `tool` proposes no card."""
    code = _get_kind_code(tool)
    if code == ActionKind.CANCELLATION:
        if order.shipments and not selected:
            selected = get_selectable_copies(tool, order)
        code = ActionKind.ITEM_CANCELLATION if selected else code
    return evaluate_proposal(code, order, customer, selected, options)


def is_proposable(tool: str, order: OrderSnapshot, customer: CustomerSnapshot) -> bool:
    kind = find_kind_by_tool(tool)
    return kind is not None and isinstance(evaluate_tool_proposal(tool, order, customer), Proposal)


def _get_kind_code(tool: str) -> ActionKind:
    if kind := find_kind_by_tool(tool):
        return kind.code
    raise KeyError(tool)
