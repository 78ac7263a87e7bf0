"""Sends an order's requests to review while the connector cannot read it from the shop."""

from django.db import transaction

from audit.codes import AuditAction, AuditResult
from audit.writer import SYSTEM, write_entry
from bookstore.core.pubsub import publish_update
from bookstore.core.review_reasons import ReviewReason
from bookstore.models import Order
from bookstore.orders.services.base import build_order_entry, lock_order
from bookstore.orders.services.decisions import reprice_reviews


@transaction.atomic
def mark_unconfirmed(order: Order) -> None:
    """Add a doubt, which the next update from the shop removes. Safe to repeat."""
    lock_order(order)
    if ReviewReason.STALE_IMPORT in order.doubts:
        return
    order.doubts = sorted([*order.doubts, ReviewReason.STALE_IMPORT.value])
    order.save(update_fields=["doubts"])
    reprice_reviews(order, SYSTEM)
    entry = build_order_entry(order, SYSTEM, AuditAction.UPDATE_ORDER, result=AuditResult.UPDATED)
    entry.arguments["changed"], entry.reason = ["doubts"], ReviewReason.STALE_IMPORT
    write_entry(entry)
    publish_update(order.customer_id)
