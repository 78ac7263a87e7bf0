"""A direct example of promise 7, fast enough for the mutation run in CI."""

from datetime import timedelta

from django.utils import timezone

from tests.support.actions import cancel_via_card


def test_order_from_a_stale_file_needs_review(ada, make_order):
    fresh_order = make_order(ada, imported_at=timezone.now() - timedelta(minutes=55))
    stale_order = make_order(ada, imported_at=timezone.now() - timedelta(minutes=65))

    assert cancel_via_card(ada, fresh_order) == "cancelled"
    assert cancel_via_card(ada, stale_order) == "sent_to_review"
    assert stale_order.refunds.get().status == "awaiting_review"
