from datetime import date, timedelta
from decimal import Decimal

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from bookstore.models import Order, OrderLine, Shipment
from bookstore.orders.selectors import load_order_snapshot
from tests.bookstore.integrations.shop import import_rows

EMMA = {"title": "Emma", "quantity": 3, "total": "300"}
DUNE = {"title": "Dune", "quantity": 1, "total": "200"}
ORDER = {"total": "530", "paid": "530", "shipping_total": "30", "lines": [EMMA, DUNE]}
ARRIVAL = "2026-04-02T10:00:00Z"


def build_shipment(*pairs, **fields):
    return {"lines": [{"index": index, "quantity": count} for index, count in pairs], **fields}


FIRST = build_shipment((0, 3), tracking_number="A1")
SECOND = build_shipment((1, 1), tracking_number="B2")


def put_order(shop, **fields):
    response = shop.put(7, **ORDER | fields)
    assert response.status_code in (200, 201), response.json()
    return response.json()


def load_snapshot():
    return load_order_snapshot(Order.objects.get(number="7"))


def get_states():
    names = ("unshipped", "in_transit", "delivered", "cancelled", "returned")
    return [
        {name: count for name in names if (count := getattr(line, name))}
        for line in load_snapshot().lines
    ]


def get_past_time(minutes):
    return (timezone.now() - timedelta(minutes=minutes)).isoformat()


def test_put_stores_the_details_and_an_update_without_them_keeps_them(shop):
    details = {"author": "Frank Herbert", "type": "digital", "release_date": "2027-05-01"}
    shipment = build_shipment((0, 2), carrier="Aras", tracking_url="https://example.com/t/1")
    invoice_url = "https://example.com/invoice/7"
    put_order(shop, lines=[EMMA, DUNE | details], shipments=[shipment], invoice_url=invoice_url)
    assert put_order(shop, status="shipped")["outcome"] == "unchanged"
    order = load_snapshot()
    line = order.lines[1]
    assert (line.author, line.type) == ("Frank Herbert", "digital")
    assert (line.release_date, order.invoice_url) == (date(2027, 5, 1), invoice_url)
    assert (order.status, order.shipments[0].carrier) == ("shipped", "Aras")
    assert get_states() == [{"unshipped": 1, "in_transit": 2}, {"unshipped": 1}]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"shipments": [build_shipment((2, 1))]}, "has index 2"),
        ({"shipments": [build_shipment((-1, 1))]}, "greater than or equal to 0"),
        ({"shipments": [build_shipment((0, 0))]}, "greater than or equal to 1"),
        ({"shipments": [build_shipment((0, 1), (0, 1))]}, "appears twice"),
        ({"shipments": [FIRST, build_shipment((0, 1))]}, "4 copies of lines[0]"),
        ({"shipments": [FIRST, {}]}, "overlaps"),
        ({"shipments": [build_shipment()]}, "empty"),
        ({"shipments": [{}] * 101}, "100"),
        ({"shipments": [{"tracking_url": "http://example.com/1"}]}, "https"),
        ({"invoice_url": "javascript:alert(1)"}, "https"),
        ({"lines": [DUNE | {"refunded_quantity": 2}]}, "exceeds quantity"),
        ({"lines": [DUNE | {"type": "audio"}]}, "not a valid choice"),
    ],
)
def test_put_rejects_invalid_input(shop, fields, message):
    response = shop.put(7, **ORDER | fields)
    assert response.status_code == 400
    assert message in response.text
    assert not Order.objects.filter(number="7").exists()


def test_status_follows_from_the_shipments(shop):
    first, second = (shipment | {"delivered_at": ARRIVAL} for shipment in (FIRST, SECOND))
    put_order(shop)
    assert put_order(shop, status="delivered", shipments=[first])["status"] == "shipped"
    assert get_states() == [{"delivered": 3}, {"unshipped": 1}]
    assert put_order(shop, shipments=[first, SECOND])["status"] == "shipped"
    assert put_order(shop, shipments=[first, second])["status"] == "delivered"
    assert load_snapshot().delivered_at.date() == date(2026, 4, 2)


def test_delivered_without_shipments_sends_the_unshipped_copies_to_review(shop):
    put_order(shop, shipments=[FIRST])
    assert put_order(shop, status="delivered")["status"] == "shipped"
    assert load_snapshot().doubts == ("unread_fulfilment",)


def test_only_a_newer_update_removes_a_shipment(shop):
    put_order(shop, shipments=[FIRST, SECOND], updated_at=get_past_time(30))
    put_order(shop, shipments=[FIRST], updated_at=get_past_time(40))
    put_order(shop, shipments=[FIRST])
    assert get_states()[1] == {"in_transit": 1}
    put_order(shop, shipments=[FIRST], updated_at=get_past_time(0))
    assert get_states()[1] == {"unshipped": 1}


def test_a_late_update_adds_a_shipment(shop):
    put_order(shop, shipments=[FIRST], updated_at=get_past_time(30))
    put_order(shop, shipments=[FIRST, SECOND], updated_at=get_past_time(40))
    assert get_states() == [{"in_transit": 3}, {"in_transit": 1}]


def test_indexes_refer_to_the_lines_of_the_update(shop):
    put_order(shop)
    lines = [DUNE | {"title": "Ubik"}, EMMA]
    put_order(shop, lines=lines, shipments=[build_shipment((0, 1), (1, 1))])
    assert get_states() == [{"unshipped": 2, "in_transit": 1}, {"in_transit": 1}]


def test_a_renamed_line_stays_shipped(shop):
    put_order(shop, shipments=[SECOND])
    put_order(shop, status="shipped", lines=[EMMA, DUNE | {"title": "Dune (paperback)"}])
    assert get_states() == [{"unshipped": 3}, {"in_transit": 1}]


def test_cancelling_a_partly_shipped_order_cancels_the_remainder(shop):
    put_order(shop, shipments=[FIRST])
    assert put_order(shop, status="cancelled")["status"] == "shipped"
    assert get_states() == [{"in_transit": 3}, {"cancelled": 1}]


def test_a_repeated_update_writes_no_line_or_shipment(shop):
    put_order(shop, shipments=[FIRST, SECOND])
    with CaptureQueriesContext(connection) as queries:
        assert put_order(shop, shipments=[FIRST, SECOND])["outcome"] == "unchanged"
    writes = [query["sql"] for query in queries if not query["sql"].startswith("SELECT")]
    tables = (Shipment._meta.db_table, OrderLine._meta.db_table)
    assert [sql for sql in writes if any(table in sql for table in tables)] == []


def test_refunded_copies_without_a_refund_total_are_a_doubt(shop):
    put_order(shop, lines=[EMMA | {"refunded_quantity": 1}, DUNE])
    assert load_snapshot().doubts == ("unread_refund",)
    put_order(shop, lines=[EMMA | {"refunded_quantity": 1}, DUNE], refunded="100")
    assert (load_snapshot().doubts, get_states()[0]) == ((), {"unshipped": 2, "returned": 1})


@pytest.mark.parametrize(
    ("title", "fields"),
    [
        ("Emma", {"total": "430", "lines": [EMMA | {"quantity": 2, "total": "200"}, DUNE]}),
        ("Dune", {"total": "330", "lines": [EMMA]}),
        ("Dune", {"total": "330", "lines": []}),
    ],
)
def test_removing_cancelled_copies_changes_nothing(shop, title, fields):
    put_order(shop)
    OrderLine.objects.filter(order__number="7", title=title).update(cancelled=1)
    expected = load_snapshot()
    assert put_order(shop, **fields)["outcome"] == "unchanged"
    assert load_snapshot() == expected


def test_removing_cancelled_copies_does_not_reallocate_a_discount(shop):
    put_order(shop, total="480", paid="480")
    OrderLine.objects.filter(order__number="7", title="Dune").update(cancelled=1)
    put_order(shop, total="300", paid="480", lines=[EMMA], shipments=[FIRST])
    order = load_snapshot()
    assert [line.total for line in order.lines] == [Decimal(270), Decimal(180)]
    assert (order.total, order.doubts) == (480, ())
    assert get_states() == [{"in_transit": 3}, {"cancelled": 1}]


def test_removing_more_than_the_cancelled_copies_is_a_doubt(shop):
    put_order(shop)
    OrderLine.objects.filter(order__number="7", title="Emma").update(cancelled=1)
    put_order(shop, total="330", lines=[EMMA | {"quantity": 1, "total": "100"}, DUNE])
    order = load_snapshot()
    assert (order.lines[0].quantity, order.doubts) == (3, ("line_changed",))


def test_a_partly_fulfilled_shopify_order_has_unshipped_copies_and_stays_fresh(users):
    header = (
        "Name,Email,Financial Status,Fulfillment Status,Total,Created at,Refunded Amount,"
        "Lineitem name,Lineitem price,Lineitem fulfillment status"
    )
    rows = (
        "#7,new@example.com,paid,partial,300.00,2026-03-30 10:00,0,Emma,100.00,fulfilled",
        "#7,new@example.com,,,,2026-03-30 10:00,,Dune,200.00,pending",
    )
    now = timezone.now()
    import_rows(*rows, header=header, exported_at=now - timedelta(hours=5))
    # An identical file would keep its earlier export time.
    import_rows(*rows, rows[0].replace("#7", "#8"), header=header, exported_at=now)
    assert get_states() == [{"in_transit": 1}, {"unshipped": 1}]
    assert (load_snapshot().doubts, load_snapshot().imported_at) == ((), now)
