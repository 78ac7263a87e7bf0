"""Parcels and line details in order files."""

from datetime import date

import pytest
from django.utils import timezone

from bookstore.models import Order
from bookstore.orders.return_policy import get_returnable_copies
from tests.bookstore.integrations.shop import import_rows
from tests.bookstore.integrations.test_item_cancellations import get_line, offer_items
from tests.bookstore.integrations.test_shipments import get_states, load_snapshot


def import_order(status, columns, dune_cells, emma_cells):
    return import_rows(
        f"7,new@example.com,{status},2026-03-30,500,500,Dune,3,300,{dune_cells}",
        f"7,,,,,,Emma,1,200,{emma_cells}",
        header=f"number,email,status,placed_at,total,paid,title,quantity,line_total,{columns}",
    )


def test_line_details_are_stored(db):
    columns = "author,type,release_date,refunded_quantity,refunded,invoice_url"
    dune_cells = "Frank Herbert,,,1,100,https://example.com/7"
    import_order("processing", columns, dune_cells, ",Digital,2027-05-01,,,")
    order = load_snapshot()
    dune, emma = order.lines
    assert (dune.author, dune.returned) == ("Frank Herbert", 1)
    assert (emma.type, emma.release_date) == ("digital", date(2027, 5, 1))
    assert order.invoice_url == "https://example.com/7"


def test_rows_with_different_parcel_cells_form_two_parcels(db):
    columns = "carrier,tracking_number,tracking_url,shipped_at,expected_at,line_delivered_at"
    dune_cells = "Aras,A1,https://example.com/A1,2026-03-31,,2026-04-02"
    import_order("shipped", columns, dune_cells, "MNG,B2,,2026-04-03,2026-04-06,")
    first, second = load_snapshot().shipments
    assert (first.carrier, first.tracking_url) == ("Aras", "https://example.com/A1")
    assert timezone.localdate(second.expected_at) == date(2026, 4, 6)
    assert get_states() == [{"delivered": 3}, {"in_transit": 1}]


@pytest.mark.parametrize(
    ("status", "dune_cells", "emma_cells", "expected"),
    [
        ("shipped", "A1,", ",", [{"in_transit": 3}, {"in_transit": 1}]),
        ("shipped", "A1,", ",0", [{"in_transit": 3}, {"unshipped": 1}]),
        ("processing", "A1,2", ",", [{"unshipped": 1, "in_transit": 2}, {"unshipped": 1}]),
    ],
)
def test_shipped_quantity_decides_what_is_unshipped(db, status, dune_cells, emma_cells, expected):
    import_order(status, "tracking_number,shipped_quantity", dune_cells, emma_cells)
    assert get_states() == expected


def test_tracking_number_on_an_unshipped_order_is_a_doubt(db):
    import_order("processing", "tracking_number", "A1", "")
    assert Order.objects.get().doubts == ["unread_fulfilment"]


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("type", "paperback"),
        ("shipped_quantity", "4"),
        ("refunded_quantity", "-1"),
        ("tracking_url", "http://example.com/A1"),
        ("invoice_url", "invoice.pdf"),
        ("shipped_at", "soon"),
    ],
)
def test_invalid_cell_imports_nothing(db, column, cell):
    job = import_order("shipped", column, cell, "")
    assert column in str(job.problems)
    assert not Order.objects.exists()


def test_pending_shopify_line_can_be_cancelled_and_not_returned(db):
    today = timezone.localdate()
    import_rows(
        f"#7,new@example.com,paid,partial,500,0,500,0,{today},1,Dune,300,fulfilled",
        "#7,,,,,,,,,1,Emma,200,pending",
        header="Name,Email,Financial Status,Fulfillment Status,Subtotal,Shipping,Total,"
        "Refunded Amount,Created at,Lineitem quantity,Lineitem name,Lineitem price,"
        "Lineitem fulfillment status",
    )
    order = Order.objects.get()
    card = offer_items(order, Emma=1)
    assert (card.amount, card.review_reason) == (200, "")
    assert get_line(order, "Emma").pk not in get_returnable_copies(load_snapshot(), timezone.now())


@pytest.mark.parametrize(
    ("cell", "expected"), [("123456789012.0", "123456789012"), ("1.23457E+11", "")]
)
def test_tracking_number_loses_its_spreadsheet_format(db, cell, expected):
    import_order("shipped", "carrier,tracking_number", f"Aras,{cell}", ",")
    assert [shipment.tracking_number for shipment in load_snapshot().shipments] == [expected]
