import pytest
from django.contrib.messages import get_messages
from django.urls import reverse

from bookstore.models import Refund, Review
from bookstore.orders.policy import Offer
from bookstore.orders.services.cancellations import cancel_order
from tests.support.actions import (
    as_staff,
    cancel_via_card,
    expect_refusal,
    get_audit_rows,
    get_order,
)


@pytest.fixture
def request_start_page(support, client_of):
    def request_start_page(kind, number, **fields):
        url = reverse(f"admin:bookstore_review_start_{kind}", args=[get_order(number).pk])
        return client_of(support).post(url, fields) if fields else client_of(support).get(url)

    return request_start_page


def test_a_small_cancellation_is_done_at_once_in_the_agents_name(request_start_page, ada, support):
    assert (
        "A refund of <b>650.00 TRY</b> becomes due."
        in request_start_page("cancellation", 1042).text
    )

    request_start_page("cancellation", 1042, amount=650)

    assert (get_order(1042).status, Refund.objects.get().amount) == ("cancelled", 650)
    assert get_audit_rows("source", "user_id", "customer_id") == [("staff", support.pk, ada.pk)]


@pytest.mark.parametrize("amount", [1450, 900])
def test_the_customers_limit_holds_for_an_agent(request_start_page, amount):
    assert request_start_page("cancellation", 1045, amount=amount).status_code == 409
    assert get_order(1045).status == "processing"


def test_the_daily_limit_is_shared_with_the_customer(request_start_page, ada):
    request_start_page("cancellation", 1042, amount=650)
    request_start_page("cancellation", 1044, amount=480)

    assert cancel_via_card(ada, 1047) == "sent_to_review"


def test_the_agent_who_starts_a_review_cannot_approve_it(
    request_start_page, support, support2, step
):
    request_start_page("cancellation", 1045, amount=1450, review_reason="over_limit")
    review = Review.objects.get()

    assert "someone else must approve" in step(support, review, "approve", amount=1450).message_text
    step(support2, review, "approve", amount=1450)

    assert get_audit_rows("approved_by", result="approved") == [([support2.pk],)]


def test_a_return_is_started_for_the_chosen_books_with_card_numbers_masked(request_start_page):
    first, second = get_order(1038).lines.all()
    copies = {f"copies_{first.pk}": 0, f"copies_{second.pk}": 1}

    request_start_page("return", 1038, amount=530, note="Paid with 4111 1111 1111 1111", **copies)

    review = Review.objects.get()
    assert (review.refund.amount, review.books.get().line) == (110, second)
    assert "4111 1111" not in review.customer_note


@pytest.mark.parametrize(
    ("kind", "number", "expected"),
    [("cancellation", 1046, "already shipped"), ("return", 1031, "more than 14 days")],
)
def test_the_page_says_what_the_policy_does_not_allow(request_start_page, kind, number, expected):
    page = request_start_page(kind, number)

    assert expected in page.text
    assert "form" not in page.context


def test_the_service_refuses_staff_without_the_permission(auditor):
    with expect_refusal("not_support"):
        cancel_order(order=get_order(1042), shown=Offer(650), actor=as_staff(auditor))


def test_a_request_that_needs_two_other_approvers_says_so(
    request_start_page, support, support2, client_of
):
    two, too_few = "Two other agents must approve it.", "Too few colleagues may approve"
    assert "Another agent must approve it." in request_start_page("cancellation", 1045).text
    assert two in request_start_page("cancellation", 1049).text

    response = request_start_page("cancellation", 1049, amount=6400, review_reason="over_limit")
    assert two in str(*get_messages(response.wsgi_request))
    page = client_of(support).get(response.url).text
    assert (two in page, too_few in page) == (True, False)

    support2.groups.clear()
    assert too_few in client_of(support).get(response.url).text


def test_a_return_says_that_its_value_decides_the_approvers(request_start_page, ada, make_order):
    order = make_order(ada, 6000, {"Atlas": 5900, "Map": 100}, status="delivered")

    assert "or two others if its value is high" in request_start_page("return", order.number).text


def test_order_with_one_copy_offers_no_partial_cancellation(ada, support, client_of, make_order):
    def get_page(order):
        return client_of(support).get(f"/admin/bookstore/order/{order.pk}/change/").text

    assert "Cancel some books" not in get_page(make_order(ada))
    assert "Cancel some books" in get_page(make_order(ada, 100, {"Emma": 60, "Dune": 40}))
