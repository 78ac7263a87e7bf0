from bookstore.orders.selectors import load_order_snapshot
from tests.bookstore.integrations.shop import import_rows
from tests.support.actions import create_card, get_order

HEADER = (
    "Name,Email,Created at,Financial Status,Fulfillment Status,Total,Refunded Amount,"
    "Lineitem name,Lineitem price"
)
ORDER = "#1,a@example.com,2026-03-30 14:30"


def test_a_refunded_order_that_was_paid_in_part_has_nothing_left_to_refund(users):
    import_rows(f"{ORDER},refunded,unfulfilled,500,300,Nutuk,500", header=HEADER)
    assert create_card(get_order(1).customer.user, 1).amount == 0


def test_lines_above_the_total_need_review_if_the_shipping_cost_is_unknown(users):
    import_rows(f"{ORDER},paid,fulfilled,450,0,Nutuk,500", header=HEADER)
    assert "unexplained_discount" in load_order_snapshot(get_order(1)).doubts
