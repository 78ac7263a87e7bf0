from bookstore.models import Order
from bookstore.orders import selectors


def load_statuses(customer, *numbers):
    snapshot = selectors.load_shared_snapshot(customer.pk, numbers)
    return {order.number: order.status for order in snapshot.orders}


def test_shared_snapshot_has_only_the_requested_orders_of_the_customer(
    ada, grace, django_assert_num_queries
):
    with selectors.share_snapshots():
        assert load_statuses(ada, "1042").keys() == {"1042"}
        assert load_statuses(ada, "1045").keys() == {"1045"}
        with django_assert_num_queries(0):
            assert load_statuses(ada, "1042", "1045").keys() == {"1042", "1045"}
        assert load_statuses(grace, "1042") == {}


def test_shared_snapshot_is_read_again_after_a_discard_and_outside_the_block(ada):
    order = Order.objects.filter(number="1042")
    with selectors.share_snapshots():
        assert load_statuses(ada, "1042") == {"1042": "processing"}
        order.update(status="shipped")
        assert load_statuses(ada, "1042") == {"1042": "processing"}
        selectors.discard_shared_snapshots()
        assert load_statuses(ada, "1042") == {"1042": "shipped"}
    order.update(status="delivered")
    assert load_statuses(ada, "1042") == {"1042": "delivered"}
