from dataclasses import replace
from decimal import Decimal

import pytest
from django.db import transaction

from audit.writer import SHOP, SYSTEM, Actor
from bookstore.models import Conflict, Order, Refund, Review
from bookstore.orders.services import decisions
from tests.support.actions import (
    ADDRESS,
    as_staff,
    click_card,
    create_card,
    expect_refusal,
    get_audit_rows,
    get_order,
)

ACKNOWLEDGED = {"acknowledged": ["unknown_payment"]}


@pytest.fixture
def review(ada, ask_to_cancel):
    return ask_to_cancel(ada, 1045)


@pytest.fixture
def large_review(deniz, ask_to_cancel):
    return ask_to_cancel(deniz, 1049)


def get_owed_refunds():
    return list(Refund.objects.filter(status__in=Refund.OWED).values_list("status", "amount"))


def test_approving_does_what_the_page_says(review, support, step, get_decision_page):
    assert "A refund of <b>1,450.00 TRY</b> becomes due." in get_decision_page(support, review)

    step(support, review, "approve", amount="1450.00")

    assert (get_order(1045).status, get_owed_refunds()) == ("cancelled", [("due", 1450)])
    assert get_audit_rows("approved_by", "amount", tool="approve_review") == [([support.pk], 1450)]


@pytest.mark.parametrize("amount", ["1449.99", "1450.01", "0", "-1", "NaN", "1e99", "", "x"])
def test_no_other_amount_is_approved(review, support, step, amount):
    response = step(support, review, "approve", amount=amount)

    assert response.status_code in (400, 409)
    assert (review.status, get_owed_refunds()) == ("open", [])


def test_the_order_is_checked_again_at_approval(review, support, step):
    Order.objects.filter(number="1045").update(refunded_elsewhere=450)

    response = step(support, review, "approve", amount=1450)

    assert "The amount has changed" in response.message_text
    assert "Approve 1,000.00 TRY" in response.text
    assert get_owed_refunds() == []
    step(support, review, "approve", amount=1000)
    assert get_owed_refunds() == [("due", 1000)]


def test_the_second_of_two_agents_is_told_who_decided(review, support, support2, step):
    step(support, review, "decline", reason="It is packed.")

    response = step(support2, review, "approve", amount=1450)

    assert (
        response.message_text == "This was decided first by support: declined. You changed nothing."
    )
    assert (response.status_code, get_owed_refunds()) == (409, [])


def test_declining_releases_the_hold_and_keeps_the_note_from_the_customer(
    review, ada, support, step, client_of
):
    step(support, review, "decline", reason="It is packed.", note="Third time this month")

    assert (get_order(1045).status, review.refund.status) == ("processing", "declined")
    assert get_order(1045).events.filter(kind="order.released").exists()
    api_text = client_of(ada).get("/api/v1/reviews/").text
    assert "It is packed." in api_text
    assert "Third time" not in api_text + str(get_audit_rows("arguments"))


def test_declining_without_a_reason_keeps_what_was_typed(review, support, step):
    response = step(support, review, "decline", reason=" ", note="Ask the warehouse")

    assert (response.message_text, review.status) == ("Give the customer a reason.", "open")
    assert "Ask the warehouse" in response.text


def test_a_withdrawn_request_cannot_be_approved(review, ada, support, step):
    decisions.withdraw_review(review=review, actor=Actor("customer", ada.pk))

    response = step(support, review, "approve", amount=1450)

    assert "closed first: withdrawn" in response.message_text
    assert (get_order(1045).status, get_owed_refunds()) == ("processing", [])


def test_an_agent_can_withdraw_at_the_customers_request(review, support, step):
    step(support, review, "withdraw")

    assert (review.status, get_order(1045).status) == ("withdrawn", "processing")


def test_a_large_refund_needs_two_different_agents(large_review, support, support2, step):
    step(support, large_review, "approve", amount=6400)
    assert "already approved" in step(support, large_review, "approve", amount=6400).message_text
    assert (get_order(1049).status, get_owed_refunds()) == ("held", [])

    step(support2, large_review, "approve", amount=6400)

    assert get_owed_refunds() == [("due", 6400)]
    assert get_audit_rows("approved_by", result="approved") == [([support.pk, support2.pk],)]


def test_a_one_agent_shop_can_do_without_the_second(large_review, support, step, settings):
    settings.POLICY = replace(settings.POLICY, two_approvers=False)

    step(support, large_review, "approve", amount=6400)

    assert get_owed_refunds() == [("due", 6400)]


def test_a_changed_amount_voids_the_first_approval(large_review, support, support2, step):
    step(support, large_review, "approve", amount=6400)
    Order.objects.filter(number="1049").update(paid=6000)

    step(support2, large_review, "approve", amount=6000)

    assert get_owed_refunds() == []
    step(support, large_review, "approve", amount=6000)
    assert get_owed_refunds() == [("due", 6000)]


def test_an_amount_that_changes_back_does_not_revive_an_approval(
    large_review, support, support2, step
):
    step(support, large_review, "approve", amount=6400)
    for paid in (6000, 6400):
        with transaction.atomic():
            Order.objects.filter(number="1049").update(paid=paid)
            decisions.reprice_reviews(get_order(1049), SHOP)

    step(support2, large_review, "approve", amount=6400)

    assert get_owed_refunds() == []
    assert get_audit_rows("amount", tool="reprice_review") == [(6000,), (6400,)]


@pytest.mark.parametrize("change", ["policy", "account", "group"])
def test_an_approval_is_void_after_a_policy_or_permission_change(
    large_review, support, support2, step, settings, change
):
    step(support, large_review, "approve", amount=6400)
    if change == "policy":
        settings.POLICY = replace(settings.POLICY, daily_limit=Decimal(1))
    elif change == "group":
        support.groups.clear()
    else:
        support.is_active = False
        support.save()

    step(support2, large_review, "approve", amount=6400)

    assert get_owed_refunds() == []


def test_where_payment_is_unknown_the_agent_enters_a_amount_up_to_the_total(
    ada, support, make_order, ask_to_cancel, step, get_decision_page
):
    review = ask_to_cancel(ada, make_order(ada, 300, paid=None))
    assert 'name="amount" value' not in get_decision_page(support, review)

    refusal = step(support, review, "approve", amount=301, **ACKNOWLEDGED)
    assert "more than can still be refunded" in refusal.message_text
    step(support, review, "approve", amount="250.50", **ACKNOWLEDGED)

    assert get_owed_refunds() == [("due", Decimal("250.50"))]


def test_two_agents_must_enter_the_same_amount(
    ada, support, support2, make_order, ask_to_cancel, step
):
    review = ask_to_cancel(ada, make_order(ada, 300, paid=None, currency="EUR"))

    step(support, review, "approve", amount=200, **ACKNOWLEDGED)
    step(support2, review, "approve", amount=300, **ACKNOWLEDGED)
    assert get_owed_refunds() == []

    step(support, review, "approve", amount=300, **ACKNOWLEDGED)
    assert get_owed_refunds() == [("due", 300)]


def test_an_unpaid_order_is_cancelled_with_no_refund(ada, support, make_order, ask_to_cancel, step):
    review = ask_to_cancel(ada, make_order(ada, 300, paid=None))

    assert step(support, review, "approve", amount=0, **ACKNOWLEDGED).status_code == 409
    step(support, review, "approve", amount=0, left_out="It was never paid.", **ACKNOWLEDGED)

    assert (get_order(review.order).status, get_owed_refunds()) == ("cancelled", [])
    assert not review.order.events.filter(kind="refund.due").exists()


def test_an_open_conflict_holds_the_refund_and_the_page_says_so(
    review, support, step, get_decision_page
):
    Conflict.objects.create(order=review.order, kind="unexplained_refund")
    assert "the refund is held" in get_decision_page(support, review)

    step(support, review, "approve", amount=1450)

    assert get_owed_refunds() == [("held", 1450)]


def test_an_address_changes_only_once_approved(ada, support, step, get_decision_page):
    click_card(ada, create_card(ada, 1045, "address"), address=ADDRESS)
    review = Review.objects.get()
    assert get_order(1045).address["street"] != ADDRESS["street"]
    assert "The order goes to A. Lovelace, Moda Cd. 3" in get_decision_page(support, review)

    step(support, review, "approve", amount=0)

    assert (get_order(1045).status, get_order(1045).address["street"]) == (
        "processing",
        "Moda Cd. 3",
    )
    assert not Refund.objects.exists()


@pytest.mark.parametrize("name", ["approve", "decline", "claim", "withdraw"])
def test_nobody_decides_on_their_own_order(review, support, step, name):
    support.email = "ADA@example.com"
    support.save()

    response = step(support, review, name, amount=1450, reason="No.")

    assert (response.message_text, review.status) == (
        "You can't act as support on your own order.",
        "open",
    )
    assert get_audit_rows("reason", source="staff") == [("own_order",)]


def test_the_service_refuses_all_but_support(review, ada, grace, auditor, support, support2):
    support2.is_active = False
    support2.save()
    others = [as_staff(auditor), as_staff(grace), as_staff(support2), Actor("staff")]

    for actor in [*others, Actor("customer", ada.pk), Actor("assistant", ada.pk), SHOP, SYSTEM]:
        with expect_refusal("not_support"):
            decisions.approve_review(review=review, amount=Decimal(1450), actor=actor)

    assert (
        decisions.approve_review(review=review, amount=Decimal(1450), actor=as_staff(support))
        == "approved"
    )


def test_an_auditor_sees_amounts_but_no_personal_data(ada, auditor, support, get_decision_page):
    click_card(ada, create_card(ada, 1045, "address"), address=ADDRESS)
    review = Review.objects.get()

    for private in ("Moda Cd. 3", "Bağdat Caddesi", "ada@example.com"):
        assert private in get_decision_page(support, review)
        assert private not in get_decision_page(auditor, review)
    assert "1,450.00 TRY" in get_decision_page(auditor, review)
