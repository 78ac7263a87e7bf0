import pytest

from audit.writer import Actor
from bookstore.models import Order, Refund
from bookstore.orders.services.decisions import withdraw_review
from tests.support.actions import expect_refusal, get_order


@pytest.fixture
def delivered(deniz):
    """Two books, at 420 and 110."""
    return get_order(1038)


@pytest.fixture
def receive_return(support, step):
    def receive_return(review):
        step(support, review, "accept")
        step(support, review, "receive")
        return review

    return receive_return


def build_copies(order, *copies):
    return {f"copies_{line.pk}": n for line, n in zip(order.lines.all(), copies, strict=True)}


def get_due_amounts():
    return list(Refund.objects.filter(status="due").order_by("id").values_list("amount", flat=True))


def test_money_moves_only_once_the_books_are_back(delivered, deniz, support, request_return, step):
    review, all_copies = request_return(deniz, delivered, 1, 1), build_copies(delivered, 1, 1)

    for name in ("accept", "receive"):
        premature = step(support, review, "approve", amount=530, **all_copies)
        assert (premature.message_text, get_due_amounts()) == (
            "A return is refunded once the books are back.",
            [],
        )
        step(support, review, name)
    step(support, review, "approve", amount=530, **all_copies)

    assert get_due_amounts() == [530]


def test_no_book_is_refunded_twice(delivered, deniz, support, request_return, receive_return, step):
    review = receive_return(request_return(deniz, delivered, 1, 0))
    for _twice in range(2):
        step(support, review, "approve", amount=420, **build_copies(delivered, 1, 0))

    with expect_refusal("bad_books"):
        request_return(deniz, delivered, 1, 1)
    assert get_due_amounts() == [420]


def test_only_the_chosen_books_are_refunded_and_the_customer_is_told_why(
    delivered, deniz, support, request_return, receive_return, step
):
    review, one = (
        receive_return(request_return(deniz, delivered, 1, 1)),
        build_copies(delivered, 0, 1),
    )
    assert "Approve 110.00 TRY" in step(support, review, "recalculate", **one).text
    assert "amount has changed" in step(support, review, "approve", amount=530, **one).message_text
    assert (
        "Tell the customer why" in step(support, review, "approve", amount=110, **one).message_text
    )

    step(support, review, "approve", amount=110, left_out="One was not in the parcel.", **one)

    assert (get_due_amounts(), review.decline_reason) == ([110], "One was not in the parcel.")
    assert [line.returned for line in delivered.lines.all()] == [0, 1]


@pytest.mark.parametrize("copies", [2, 0, -1])
def test_no_copies_but_those_in_the_return(
    delivered, deniz, support, request_return, receive_return, step, copies
):
    review = receive_return(request_return(deniz, delivered, 1, 0))

    step(
        support,
        review,
        "approve",
        amount=max(420 * copies, 0),
        **build_copies(delivered, copies, 1),
    )

    assert (review.status, get_due_amounts()) == ("received", [])


def test_two_returns_together_never_exceed_what_was_paid(
    delivered, deniz, support, request_return, receive_return, step
):
    Order.objects.filter(pk=delivered.pk).update(paid=450)
    first, second = (receive_return(request_return(deniz, delivered, *n)) for n in [(1, 0), (0, 1)])

    acknowledged = {"acknowledged": ["partly_paid"]}
    step(support, first, "approve", amount=420, **acknowledged, **build_copies(delivered, 1, 0))
    refusal = step(
        support, second, "approve", amount=110, **acknowledged, **build_copies(delivered, 0, 1)
    )
    step(support, second, "approve", amount=30, **acknowledged, **build_copies(delivered, 0, 1))

    assert (refusal.status_code, get_due_amounts()) == (409, [420, 30])


def test_splitting_a_return_does_not_avoid_the_second_approver(
    ada, support, make_order, request_return, receive_return, step
):
    order = make_order(ada, 6000, {"I": 3000, "II": 3000}, status="delivered")

    for copies in [(1, 0), (0, 1)]:
        review = receive_return(request_return(ada, order, *copies))
        step(support, review, "approve", amount=3000, **build_copies(order, *copies))

    assert (get_due_amounts(), review.approvals.count()) == ([3000], 1)


def test_two_approvers_must_agree_on_the_books(
    ada, support, support2, make_order, request_return, receive_return, step, get_decision_page
):
    order = make_order(ada, 12000, {"I": 6000, "II": 6000}, status="delivered")
    review, terms = (
        receive_return(request_return(ada, order, 1, 1)),
        {"amount": 6000, "left_out": "Torn."},
    )

    step(support, review, "approve", **terms, **build_copies(order, 1, 0))
    assert "Approve 6,000.00 TRY" in get_decision_page(support2, review)
    step(support2, review, "approve", **terms, **build_copies(order, 0, 1))
    assert get_due_amounts() == []

    step(support, review, "approve", **terms, **build_copies(order, 0, 1))
    assert get_due_amounts() == [6000]


def test_a_missing_price_is_for_the_agent_to_enter(
    ada, support, make_order, request_return, receive_return, step
):
    order = make_order(ada, 500, {"Priced": 200, "Unpriced": None}, status="delivered")
    review = receive_return(request_return(ada, order, 0, 1))

    fields = {"acknowledged": ["unknown_price"], **build_copies(order, 0, 1)}
    assert step(support, review, "approve", amount=501, **fields).status_code == 409
    step(support, review, "approve", amount=300, **fields)

    assert get_due_amounts() == [300]


def test_a_declined_return_frees_its_books(delivered, deniz, support, request_return, step):
    step(support, request_return(deniz, delivered, 1, 1), "decline", reason="Please send a photo.")

    assert request_return(deniz, delivered, 1, 1).status == "open"


def test_it_is_too_late_to_withdraw_once_the_books_are_back(
    delivered, deniz, request_return, receive_return
):
    review = receive_return(request_return(deniz, delivered, 1, 1))

    with expect_refusal("illegal_move"):
        withdraw_review(review=review, actor=Actor("customer", deniz.pk))
