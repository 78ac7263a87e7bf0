"""The cards that the proposing tools issue for books, and their refusals."""

import pytest
from django.utils import timezone

from assistant.models import Turn
from assistant.replies.render import render_reply
from assistant.tools.base import ToolContext
from assistant.tools.registry import TOOLS
from bookstore.orders.snapshots import CustomerSnapshot
from tests.support.actions import cancel_via_card


def get_selection(card):
    return {card.order.lines.get(id=line_id).title: n for line_id, n in card.copies.items()}


@pytest.mark.parametrize(
    ("tool", "books", "kind", "expected"),
    [
        ("preview_cancellation", [], "item_cancellation", {"Ulysses": 3}),
        ("preview_cancellation", [("ulyses", 2)], "item_cancellation", {"Ulysses": 2}),
        ("preview_cancellation", [("Ulysses", 9)], "item_cancellation", {"Ulysses": 3}),
        ("start_return", [("Emma", None)], "return", {"Emma": 1}),
        ("report_problem", [("Emma", None)], "problem", {"Emma": 1}),
    ],
)
def test_card_selects_the_eligible_copies(
    get_reply, grace, split_order, tool, books, kind, expected
):
    books = [{"title": title, "quantity": quantity} for title, quantity in books]
    reply = get_reply(grace, tool, numbers=["7001"], books=books)
    (card,) = reply.cards
    assert (card.kind, get_selection(card)) == (kind, expected)
    assert next(iter(expected)) in reply.text
    assert f"{card.amount} TRY" in reply.text


def test_selecting_every_book_cancels_the_whole_order(get_reply, grace, make_order):
    make_order(grace, 300, {"Emma": 100, "Dune": 200})
    reply = get_reply(grace, "preview_cancellation", books=[{"title": "Emma"}, {"title": "Dune"}])
    assert [card.kind for card in reply.cards] == ["cancellation"]


@pytest.mark.parametrize(
    ("tool", "title", "expected"),
    [
        ("preview_cancellation", "Dune", "Dune (order 7001) has already shipped"),
        ("preview_cancellation", "Middlemarch", "I can't find that book"),
        ("start_return", "Dune", "Dune (order 7001) is still on its way"),
        ("start_return", "Ulysses", "Ulysses (order 7001) has not shipped yet"),
    ],
)
def test_ineligible_book_gets_a_reason_and_no_card(
    get_reply, grace, split_order, tool, title, expected
):
    reply = get_reply(grace, tool, numbers=["7001"], books=[{"title": title}])
    assert reply.cards == []
    assert expected in reply.text


def test_refusal_offers_the_allowed_alternative(get_reply, grace, make_order):
    order = make_order(grace, status="delivered", delivered_at=timezone.now())
    (part,) = get_reply(grace, "preview_cancellation", numbers=[order.number]).parts
    assert [(c.tool, c.order) for c in part.choices] == [("start_return", order.number)]


def test_digital_item_is_named_as_not_returnable(get_reply, grace, make_order):
    order = make_order(grace, books={"Dracula": 100}, status="delivered")
    order.lines.update(type="digital")
    reply = get_reply(grace, "start_return", numbers=[order.number], books=[{"title": "Dracula"}])
    assert "is a digital item, so it can't be returned" in reply.text


def test_ambiguous_title_asks_which_book(get_reply, grace, make_order):
    order = make_order(grace, 200, {"Dune Messiah": 100, "Children of Dune": 100})
    reply = get_reply(
        grace, "preview_cancellation", numbers=[order.number], books=[{"title": "Dune"}]
    )
    assert reply.cards == []
    assert [c.label for c in reply.parts[0].choices] == ["Dune Messiah", "Children of Dune"]


def test_report_problem_preselects_the_problem_and_the_remedy(get_reply, grace, split_order):
    options = {"problem": "damaged", "remedy": "replacement"}
    (card,) = get_reply(grace, "report_problem", numbers=["7001"], **options).cards
    assert card.options == options


def test_withdraw_request_selects_the_order_with_an_open_request(get_reply, ada):
    cancel_via_card(ada, 1045)
    (card,) = get_reply(ada, "withdraw_request").cards
    assert (card.kind, card.order.number) == ("withdrawal", "1045")


def test_ask_human_is_not_rate_limited(get_reply, ada, settings):
    settings.CARD_MAKING_RATE = settings.PROPOSING_CALL_RATE = "1/1000d"
    assert [len(get_reply(ada, "ask_human").cards) for _ in range(3)] == [1, 1, 1]


@pytest.mark.parametrize(
    "name", [name for name, tool in TOOLS.items() if "numbers" in tool.arguments.model_fields]
)
def test_order_tool_asks_a_guest_to_sign_in(name):
    tool, context = TOOLS[name], ToolContext(CustomerSnapshot(()), "", "en", is_guest=True)
    result = tool.run(tool.validate_arguments({}), context)
    assert ([outcome.code for outcome in result.outcomes], result.proposals) == (["sign_in"], [])


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        ({"code": "card_closed", "orders": ["1042"]}, "I closed the card for order 1042"),
        ({"code": "clarify"}, "What did you mean?"),
        ({"code": "which_book", "orders": ["1042"]}, "Which book do you mean?\n- Refactoring"),
        ({"code": "which_action", "orders": ["1042"]}, "- Cancel order 1042"),
        (
            {"code": "which_action", "orders": ["1042"], "tool": "preview_cancellation"},
            "Do you want to cancel order 1042?\n- Yes\n- No",
        ),
        ({"code": "needs_person"}, "a person in support"),
        ({"code": "only_whole_orders", "orders": ["1042"]}, "only cancel a whole order"),
    ],
)
def test_outcome_without_a_tool_call_is_rendered(ada, outcome, expected):
    turn = Turn(customer_id=ada.pk, status="done", outcomes=[outcome])
    assert expected in render_reply(turn).text
