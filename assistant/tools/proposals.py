"""The implementation of every tool that proposes a card for an order."""

from collections.abc import Mapping, Sequence
from functools import partial

from django.conf import settings

from assistant.cards.tool_proposals import (
    evaluate_tool_proposal,
    get_selectable_copies,
    is_proposable,
)
from assistant.selection.books import Book, BookResolution, BookSelection, find_lines, resolve_books
from assistant.selection.orders import Resolution, Selection, resolve_selection
from assistant.tools.base import ToolContext, ToolResult
from assistant.tools.order_selection import (
    get_order_numbers,
    report_missing_orders,
    request_sign_in,
)
from assistant.turns.outcomes import Outcome, build_outcome
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.orders.snapshots import OrderSnapshot


def propose_cards(
    tool: str, selection: Selection, context: ToolContext, options: Mapping[str, str] | None = None
) -> ToolResult:
    """A proposal for each selected order that the policy allows, and outcomes for the others."""
    if context.is_guest:
        return request_sign_in(tool)
    customer, result = context.snapshot, ToolResult()
    books = selection.books if isinstance(selection, BookSelection) else []
    if books and not selection.numbers and not selection.titles:
        selection = selection.model_copy(update={"titles": [book.title for book in books]})
    is_eligible = partial(is_proposable, tool, customer=customer)
    resolution = resolve_selection(selection, customer.orders, context.focus, is_eligible)

    excess_numbers: list[str] = []
    refused_lines: list[int] = []
    for order in sorted(resolution.orders, key=lambda order: order.placed_at):
        copies = _select_copies(tool, order, selection, resolution)
        if copies and copies.ambiguous:
            question = build_outcome("which_book", [order.number], tool, lines=copies.ambiguous)
            result.outcomes.append(question)
            continue
        if copies and copies.ineligible:
            result.refused[order.number] = RefusalCode.BAD_BOOKS
            refused_lines += copies.ineligible
        # An empty selection must not fall back to the whole order.
        if copies and not copies.selected:
            continue
        selected = copies.selected if copies else {}
        proposal = evaluate_tool_proposal(tool, order, customer, selected, options)
        if isinstance(proposal, Refusal):
            result.refused[order.number] = proposal.code
            refused_lines += selected
        elif len(result.proposals) == settings.CARDS_PER_CALL:
            excess_numbers.append(order.number)
        else:
            result.proposals.append(proposal)

    if refused_numbers := list(result.refused)[::-1]:
        result.outcomes.append(
            build_outcome("not_offered", refused_numbers, tool, lines=refused_lines)
        )
    if excess_numbers:
        result.outcomes.append(build_outcome("too_many_cards", excess_numbers, tool))
        result.refused |= dict.fromkeys(excess_numbers, "too_many_cards")
    if resolution.orders and _has_unknown_book(books, resolution.orders + resolution.candidates):
        numbers = get_order_numbers(resolution.orders)
        result.outcomes.append(build_outcome("book_not_ordered", numbers, tool))
    report_missing_orders(result, resolution, tool)
    if resolution.unclear and resolution.candidates:
        numbers = get_order_numbers(resolution.candidates)
        result.outcomes.append(build_outcome("which_order", numbers, tool))
    elif not result.outcomes and not result.proposals:
        result.outcomes.append(Outcome(code="nothing_eligible", tool=tool))

    result.rows = [
        *({"order": p.order.number, "card": p.offer.route} for p in result.proposals if p.order),
        *({"order": number, "refused": code} for number, code in result.refused.items()),
    ]
    return result


def _select_copies(
    tool: str, order: OrderSnapshot, selection: Selection, resolution: Resolution
) -> BookResolution | None:
    """None if `selection` means the whole of `order`."""
    if not isinstance(selection, BookSelection):
        return None
    books = selection.books
    if not books and order not in resolution.partial:
        return None
    if not books:
        excluded = {line.title for t in selection.except_titles for line in find_lines(t, order)}
        named = [title for title in selection.titles if find_lines(title, order)]
        books = [
            Book(title=title)
            for title in named or dict.fromkeys(order.titles)
            if excluded.isdisjoint(line.title for line in find_lines(title, order))
        ]
    return resolve_books(books, order, get_selectable_copies(tool, order))


def _has_unknown_book(books: Sequence[Book], orders: Sequence[OrderSnapshot]) -> bool:
    return not all(any(find_lines(book.title, order) for order in orders) for book in books)
