import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from assistant.models import Card, Switch
from assistant.replies.orders import format_date
from bookstore.models import OrderLine, Review
from bookstore.runtime import demo
from tests.assistant.replies.conftest import split_order  # noqa: F401
from tests.assistant.web.pages import HTMX_HEADERS, OpenPage, extract_text
from tests.support.actions import cancel_via_card, get_order


def parse_button_kinds(page):
    """The kinds of card that each order offers."""
    rows = re.findall(r"Order (\d+)</h2>(.*?)</article>", page.text, re.S)
    return {number: re.findall(r'name="kind" value="(\w+)"', row) for number, row in rows}


def test_each_order_has_the_buttons_that_the_policy_allows(client_of, deniz):
    assert parse_button_kinds(client_of(deniz).get("/orders/")) == {
        "1049": ["cancellation", "address"],
        "1048": ["cancellation", "item_cancellation", "address"],
        "1038": ["return", "problem"],
        "1031": ["problem"],
    }


def test_cancel_makes_a_card_with_the_assistant_off_and_no_worker(client_of, ada):
    Switch.objects.create(name=Switch.ASSISTANT, on=False)
    page = client_of(ada).post("/cards/", {"order": "1042", "kind": "cancellation"}, follow=True)
    assert "650.00 TRY Cancel order" in extract_text(page)
    assert get_order(1042).status == "processing"
    client_of(ada).post(f"/cards/{Card.objects.get().id}/confirm/")
    assert get_order(1042).status == "cancelled"


def test_a_button_that_no_longer_applies_shows_the_refusal(client_of, ada):
    form, back = {"order": "1046", "kind": "cancellation"}, {"Referer": "/orders/"}
    page = client_of(ada).post("/cards/", form, headers=back, follow=True)
    assert "Order 1046 has already shipped" in extract_text(page)


@pytest.mark.parametrize(
    ("number", "kind", "status"),
    [("1043", "return", 404), ("9", "return", 404), ("\0", "return", 400), ("1042", "x", 400)],
)
def test_an_invalid_button_makes_no_card(client_of, ada, number, kind, status):
    assert client_of(ada).post("/cards/", {"order": number, "kind": kind}).status_code == status
    assert not Card.objects.exists()


def test_the_customer_withdraws_a_request_and_nobody_else_can(client_of, ada, grace):
    cancel_via_card(ada, 1045)
    url, page = (
        f"/requests/{Review.objects.get().id}/withdraw/",
        OpenPage(client_of(ada), "/orders/"),
    )
    assert url in client_of(ada).get("/orders/").text
    assert client_of(grace).post(url).status_code == 404
    assert client_of(ada).post(url, headers=HTMX_HEADERS).status_code == 204
    assert "Order 1045 Being prepared" in page.poll_text()
    assert client_of(ada).post(url, headers=HTMX_HEADERS).status_code == 409


def test_a_search_ignores_missing_accents(client_of, deniz):
    for query, number in (("calikusu", "1048"), ("ISTANBUL", "1049")):
        assert list(parse_button_kinds(client_of(deniz).get("/orders/", {"q": query}))) == [number]


def test_many_orders_are_paged_and_searched_in_a_constant_number_of_queries(
    client_of, ada, make_order
):
    client = client_of(ada)

    def list_orders(query=""):
        with CaptureQueriesContext(connection) as queries:
            return list(parse_button_kinds(client.get(f"/orders/{query}"))), len(queries)

    _few, queries = list_orders()
    for _ in range(40):
        make_order(ada)
    assert list_orders() == ([str(number) for number in range(5040, 5030, -1)], queries)
    assert list_orders("?page=99")[0] == ["1047", "1046", "1045", "1044", "1042"]
    assert list_orders("?q=clean")[0] == ["1044"]
    assert list_orders("?q=%231042")[0] == ["1042"]
    assert client.get("/orders/?q=%00").status_code == 400


def format_day(offset):
    return format_date(timezone.localdate() + timedelta(days=offset))


@pytest.fixture
def order(request):
    return request.getfixturevalue("split_order")


def test_each_parcel_has_its_books_dates_carrier_and_link(client_of, grace, order):
    page = client_of(grace).get("/orders/?q=7001")
    assert (
        "Order 7001 Partly shipped "
        f"Parcel 1 Emma It was delivered on {format_day(-2)}. Carrier DHL Tracking 111222 "
        f"Parcel 2 Dune It was shipped on {format_day(-1)} and is on its way. "
        f"It is expected on {format_day(3)}. Carrier UPS Tracking 333444 Track the parcel "
        f"Not shipped yet Ulysses × 3 Ulysses is a pre-order, and is released on {format_day(20)}."
    ) in extract_text(page)
    assert re.findall(r'href="(https:[^"]+)" target', page.text) == [
        "https://track.example/333444",
        order.invoice_url,
    ]


def test_cancelled_copies_are_listed_separately(client_of, grace, order):
    order.lines.filter(title="Ulysses").update(cancelled=2)
    text = extract_text(client_of(grace).get("/orders/?q=7001"))
    assert "Not shipped yet Ulysses Ulysses is" in text
    assert "Not being shipped Ulysses × 2" in text


def test_an_overdue_parcel_offers_a_report_until_it_is_reported(client_of, grace, order):
    order.shipments.filter(carrier="UPS").update(expected_at=timezone.now() - timedelta(days=3))
    text = extract_text(client_of(grace).get("/orders/?q=7001"))
    assert "Track the parcel Report a problem Not shipped yet" in text
    assert text.count("Report a problem") == 1
    order.lines.filter(title="Dune").update(returned=1)
    assert "Track the parcel Not shipped" in extract_text(client_of(grace).get("/orders/?q=7001"))


def test_a_script_url_is_not_linked(client_of, grace, order):
    order.shipments.update(tracking_url="javascript:alert(1)")
    assert "javascript:" not in client_of(grace).get("/orders/").text


def test_the_orders_api_has_the_same_facts(client_of, grace, order):
    body = client_of(grace).get("/api/v1/orders/7001/").json()
    _emma, dune, ulysses = body["lines"]
    delivered, in_transit = body["shipments"]
    assert (delivered["is_delivered"], delivered["expected_on"]) == (True, None)
    assert in_transit["books"] == [{"line": dune["id"], "quantity": 1}]
    assert in_transit["expected_on"] == str(timezone.localdate() + timedelta(days=3))
    assert (in_transit["is_estimate"], in_transit["is_overdue"]) == (False, False)
    assert ulysses["copies"]["unshipped"] == 3
    assert body["unshipped_expected_on"] > ulysses["release_date"]
    assert body["invoice_url"] == order.invoice_url


def test_the_staff_panel_has_the_same_facts(client_of, support, order):
    order.lines.filter(title="Emma").update(returned=1)
    page = client_of(support).get(f"/admin/bookstore/order/{order.pk}/change/")
    text = extract_text(page)
    assert "Emma 1 returned or reported" in text
    assert f"It is expected on {format_day(3)}. UPS 333444 Track the parcel" in text
    assert "Not shipped yet Ulysses × 3" in text
    assert order.invoice_url in page.text


def test_demo_orders_have_shipments_and_authors(client_of, ada):
    demo.add_order_details()
    assert not OrderLine.objects.filter(author="").exists()
    text = extract_text(client_of(ada).get("/orders/?q=1046"))
    assert "Order 1046 Shipped Parcel The Pragmatic Programmer Andrew Hunt" in text
    assert "Carrier Demo Kargo Tracking KRG-771046 Track the parcel" in text
