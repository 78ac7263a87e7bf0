"""The decision page keeps what was typed, and approves only what it showed."""

import re
from decimal import Decimal

import pytest
from django.urls import reverse

from bookstore.core.review_reasons import ReviewReason
from bookstore.models import Order, Refund
from reviews.desk.warnings import describe_warning
from tests.support.actions import get_order

# These send a request to review, but are no doubt about the shop's data.
POLICY_REASONS = {
    *("over_limit", "over_daily_limit", "over_address_limit", "country_changed"),
    *("other_currency", "stale_import", "return", "late_return", "problem", "digital_item"),
}


def build_copies(review, *counts):
    lines = review.order.lines.order_by("id")
    return {f"copies_{line.pk}": count for line, count in zip(lines, counts, strict=True)}


def find_input(html, name):
    return re.search(rf'<input[^>]* name="{name}"[^>]*>', html)[0]


def get_value(html, name):
    match = re.search(r'value="([^"]*)"', find_input(html, name))
    return match[1] if match else ""


def get_due_amounts():
    return list(Refund.objects.filter(status="due").values_list("amount", flat=True))


@pytest.fixture
def receive_return(ada, support, make_order, request_return, step):
    def receive(prices, **fields):
        delivered = make_order(ada, 500, prices, status="delivered", **fields)
        review = request_return(ada, delivered, *[1] * len(prices))
        step(support, review, "accept")
        step(support, review, "receive")
        return review

    return receive


@pytest.mark.parametrize("button", ["recalculate", "approve"])
@pytest.mark.parametrize(
    ("counts", "error"),
    [
        (("", "1"), "This field is required."),
        (("2", "0"), "less than or equal to 1"),
        (("-1", "1"), "greater than or equal to 0"),
        (("0.5", "1"), "Enter a whole number."),
        (("0", "0"), "Choose at least one copy"),
    ],
)
def test_invalid_copies_are_kept_with_an_error_and_no_approve_button(
    receive_return, support, step, button, counts, error
):
    review = receive_return({"I": 300, "II": 200})
    copies = build_copies(review, *counts)

    html = step(support, review, button, amount=500, left_out="Torn cover", **copies).text

    assert {name: get_value(html, name) for name in copies} == copies
    assert error in html
    assert "Torn cover" in html
    assert 'value="approve"' not in html
    assert "becomes due" not in html
    assert get_due_amounts() == []


@pytest.mark.parametrize("second_price", [250, None])
def test_copies_changed_without_recalculate_are_not_approved(
    receive_return, support, step, second_price
):
    review = receive_return({"I": 250, "II": second_price})
    html = step(support, review, "recalculate", **build_copies(review, 1, 0)).text
    hidden = {
        name: get_value(html, name) for name in ("amount", "amount_is_calculated", "shown_books")
    }

    response = step(
        support, review, "approve", left_out="Torn", **hidden, **build_copies(review, 0, 1)
    )

    assert "You changed the copies" in response.message_text
    assert get_value(response.text, "amount") == ("250.00" if second_price else "")
    assert get_due_amounts() == []


def test_a_failed_decline_leaves_the_copies_valid(receive_return, support, step):
    html = step(support, receive_return({"I": 300, "II": 200}), "decline").text

    assert "Approve 500.00 TRY" in html


def test_approving_a_return_for_zero_needs_a_reason(
    receive_return, support, step, get_decision_page
):
    review = receive_return({"I": None, "II": None})
    fields = {
        "amount": 0,
        "acknowledged": [ReviewReason.UNKNOWN_PRICE],
        **build_copies(review, 1, 1),
    }
    assert "If you refund less or nothing, why" in get_decision_page(support, review)

    assert step(support, review, "approve", **fields).status_code == 409
    step(support, review, "approve", left_out="They were a gift from us.", **fields)

    assert (review.status, review.decline_reason) == ("approved", "They were a gift from us.")


def test_a_shop_refund_is_shown_with_its_amount_and_must_be_acknowledged(
    receive_return, support, step, get_decision_page
):
    review = receive_return({"I": 300, "II": 200}, refunded_elsewhere=200)
    fields = {"amount": "300", **build_copies(review, 1, 1)}
    html = get_decision_page(support, review)
    assert "The shop has already refunded 200.00 TRY on this order" in html
    assert "checked" not in find_input(html, "acknowledged")
    assert get_value(html, "amount") == ""

    refused = step(support, review, "approve", **fields)
    assert (refused.status_code, get_value(refused.text, "amount")) == (409, "300")
    fields["acknowledged"] = [ReviewReason.SHOP_REFUND]
    recalculated = step(support, review, "recalculate", **fields)
    assert "checked" in find_input(recalculated.text, "acknowledged")
    step(support, review, "approve", **fields)

    assert get_due_amounts() == [300]


def test_the_second_agent_types_the_amount_and_acknowledges_again(
    ada, support, support2, make_order, ask_to_cancel, step, get_decision_page
):
    review = ask_to_cancel(ada, make_order(ada, 6000, doubts=[ReviewReason.TOTAL_CHANGED]))
    step(support, review, "approve", amount=5500, acknowledged=[ReviewReason.TOTAL_CHANGED])

    html = get_decision_page(support2, review)

    assert "support has approved 5,500.00 TRY" in html
    assert get_value(html, "amount") == ""
    assert "checked" not in find_input(html, "acknowledged")


@pytest.mark.parametrize("doubt", sorted(set(ReviewReason) - POLICY_REASONS))
def test_every_doubt_has_an_explanation(doubt):
    unsaved_order = Order(total=Decimal(500), paid=None, currency="TRY")

    assert "check" in describe_warning(doubt, unsaved_order).explanation.lower()


def test_the_order_page_shows_doubts_and_one_ledger(support, client_of):
    Order.objects.filter(number="1042").update(
        refunded_elsewhere=200, doubts=[ReviewReason.TOTAL_CHANGED]
    )
    shown = get_order(1042)
    for status, amount in [("paid", 300), ("declined", 50)]:
        Refund.objects.create(
            order=shown,
            customer=shown.customer,
            kind="return",
            status=status,
            amount=amount,
            currency="TRY",
        )

    html = client_of(support).get(reverse("admin:bookstore_order_change", args=[shown.pk])).text

    ledger = html.split('id="ledger"')[1].split("</section>")[0]
    assert re.findall(r"(\d+)\.00 TRY", ledger) == ["300", "50", "200", "500", "150"]
    assert "Refunds on this order need review" in html
