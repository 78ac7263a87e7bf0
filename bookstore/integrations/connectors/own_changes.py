"""Recognizes our own refunds and holds in an order that was read back from the shop.

A file reports only a refund total, which the ledger must explain by amounts. A connector reports
each refund with its payment id, so ours are identified before the ledger sees the total.
"""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from uuid import UUID

from django.db import transaction

from audit.writer import SHOP
from bookstore.core.locks import lock_customer
from bookstore.core.review_reasons import ReviewReason
from bookstore.integrations.connectors.protocol import RefundState, ShopOrder, ShopRefund
from bookstore.models import Order, Refund, ShopEvent
from bookstore.orders.services.base import lock_order
from bookstore.orders.services.payments import report_failed, report_paid
from bookstore.orders.services.reconciliation import set_in_shop_total

Kind = ShopEvent.Kind


def find_refund(refunds: Sequence[ShopRefund], key: UUID | None) -> ShopRefund | None:
    """Of several records with one key, the one most likely to have moved money."""
    states = [RefundState.PAID, RefundState.PENDING, RefundState.UNVERIFIED, RefundState.FAILED]
    matches = (refund for refund in refunds if refund.key == key)
    return min(matches, key=lambda refund: states.index(refund.state), default=None)


def identify_refunds(shop_order: ShopOrder, order: Order | None) -> None:
    """Record the outcomes of our refunds, and set the refund total of `shop_order.update`."""
    update = shop_order.update
    counted = [refund for refund in shop_order.refunds if refund.state != RefundState.FAILED]
    keys = {refund.key for refund in shop_order.refunds if refund.key}
    for key in keys if order else ():
        record = find_refund(shop_order.refunds, key)
        assert order and record
        refund = _record_outcome(order, record)
        if refund and record.state in (RefundState.PENDING, RefundState.UNVERIFIED):
            # The ledger counts it as owed. In the total, it would be taken for paid.
            counted.remove(record)
            if refund.status not in Refund.OWED:
                update.doubts[ReviewReason.UNVERIFIED_REFUND] = ""
    update.refunded = sum((refund.amount for refund in counted), Decimal(0))
    update.refund_is_unverified = any(r.amount and r.state != RefundState.PAID for r in counted)
    if keys and not update.refunded:
        # Refunded copies without an amount would be a doubt, but these are ours.
        update.lines = [line._replace(refunded_quantity=None) for line in update.lines]


@transaction.atomic
def _record_outcome(order: Order, record: ShopRefund) -> Refund | None:
    """Return our refund, or None if `record` is not exactly one that we requested."""
    lock_customer(order.customer_id)
    lock_order(order)
    requests = order.events.filter(kind=Kind.REFUND_DUE, payment_id=record.key)
    request = requests.select_related("refund").order_by("id").last()
    if not request or not (refund := request.refund) or refund.amount != record.amount:
        return None
    if record.state == RefundState.PAID:
        if refund.status != Refund.Status.PAID:
            refund = report_paid(request=request, reference=record.external_id, actor=SHOP)
        if not refund.in_shop_total:
            set_in_shop_total([refund], True)
    elif record.state == RefundState.FAILED and request.refund_attempt == refund.attempt:
        reason = f"The gateway reported refund {record.external_id} as failed."
        report_failed(request=request, reason=reason, actor=SHOP)
    return refund


def verify_hold(shop_order: ShopOrder, order: Order | None, read_at: datetime) -> None:
    """Treat the hold as the shop's own if its marker remains from a hold that has ended."""
    if not shop_order.is_held_by_us:
        return
    holds = ShopEvent.objects.filter(order=order, kind=Kind.HELD, attempts__gt=0)
    if order and (hold := holds.order_by("id").last()):
        releases = order.events.filter(kind=Kind.RELEASED, pk__gt=hold.pk, done_at__lt=read_at)
        if not releases.exists():
            return
    update, shop_order.is_held_by_us = shop_order.update, False
    update.status, update.paid, update.paid_is_inferred = "pending", None, False
    update.doubts[ReviewReason.UNKNOWN_PAYMENT] = ""
