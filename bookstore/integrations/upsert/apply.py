"""Applies an update to an order that was cancelled, held or refunded here."""

from collections.abc import Sequence
from decimal import Decimal

from audit.codes import AuditAction, AuditResult
from audit.writer import Actor, Entry, write_entry
from bookstore.core.action_kinds import HOLDING_KINDS
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.core.pubsub import publish_update
from bookstore.core.review_reasons import REFUND_HOLDING_DOUBTS
from bookstore.integrations.upsert.lines import write_lines
from bookstore.integrations.upsert.merge import SHIPPED, TIMESTAMP_COLUMNS, UpdateSource, is_late
from bookstore.integrations.upsert.plan import UpsertPlan, plan_upserts
from bookstore.integrations.upsert.shipments import write_shipments
from bookstore.models import Conflict, Order, Refund, Review, ShopEvent
from bookstore.orders.ledger import load_ledger
from bookstore.orders.services.addresses import follow_address_change
from bookstore.orders.services.base import change_order, transition_status
from bookstore.orders.services.decisions import reprice_reviews
from bookstore.orders.services.holds import open_conflict
from bookstore.orders.services.item_cancellations import (
    acknowledge_removals,
    follow_item_cancellations,
)
from bookstore.orders.services.reconciliation import reconcile_refunds
from bookstore.orders.services.review_requests import close_unapproved, get_review_handler
from bookstore.outbox import shop_events
from bookstore.outbox.mail import enqueue_customer_mail

# A change to any of these can change what a review would refund.
PRICING_EFFECTS = {"paid", "total", "shipping_total", "refunded", "books", "doubts"}


def apply_update(plan: UpsertPlan, source: UpdateSource, actor: Actor) -> None:
    """Lock the order, plan its update again, apply it and store the result in `plan`."""
    order = Order.objects.select_for_update(no_key=True).get(pk=plan.order["id"])
    (locked_plan,) = plan_upserts([plan.update], source)
    update = locked_plan.derived_update or plan.update
    plan.outcome, plan.contradiction = locked_plan.outcome, locked_plan.contradiction
    if locked_plan.outcome == "erased":
        return
    conflicts_before = set(order.conflicts.values_list("pk", "amount"))
    timestamp = source.get_timestamp(update)
    as_of = None if is_late(vars(order), update, source) else timestamp
    new_doubts = set(locked_plan.order["doubts"]) - set(order.doubts)
    changed = dict(locked_plan.changed)
    changed.pop("refunded_elsewhere", None)
    for name, value in changed.items():
        setattr(order, name, value)
    order.save(update_fields=list(changed))

    effects = [name for name in changed if name not in TIMESTAMP_COLUMNS]
    write_contents([locked_plan])
    if locked_plan.line_changes:
        effects.append("books")
    if locked_plan.shipments:
        effects.append("shipments")
    if not locked_plan.contradiction:
        # This requests the deferred refunds, which the reported total may already include.
        if acknowledge_removals(order, locked_plan.copy_evidence.removed):
            effects.append("removals")
        # Refunds come first: one that the shop has already paid must not be held.
        refunded = update.refunded or Decimal(0)
        if reconcile_refunds(order, refunded, update.refund_is_unverified, as_of, actor):
            effects.append("refunded")
        _apply_status(order, update.status, actor)
        follow_address_change(order, update.status, update.address, actor, timestamp)
        follow_item_cancellations(order, actor, locked_plan.copy_evidence)
    _check_payment(order, effects, new_doubts, actor)
    if PRICING_EFFECTS.intersection(effects):
        reprice_reviews(order, actor)

    plan.conflict = set(order.conflicts.values_list("pk", "amount")) != conflicts_before
    plan.order, plan.local_refund_total = vars(order), load_ledger(order).owed
    has_effect = bool(effects or plan.conflict)
    if not plan.contradiction:
        plan.outcome = "updated" if has_effect else "unchanged"
    if has_effect:
        arguments = {"status": update.status, "changed": effects}
        result = AuditResult.CONFLICT if plan.conflict else AuditResult.UPDATED
        _audit_order(order, Entry(actor, AuditAction.UPDATE_ORDER, arguments, result=result))
        publish_update(order.customer_id)


def write_contents(plans: Sequence[UpsertPlan]) -> None:
    """Write the lines and shipments of `plans`. The caller holds the orders' locks."""
    new_line_ids = write_lines({plan.order["id"]: plan.line_changes for plan in plans})
    shipments = {plan.order["id"]: plan.shipments for plan in plans if plan.shipments}
    write_shipments(shipments, new_line_ids)


def report_shipped(*, order: Order, actor: Actor) -> None:
    """Record that the order had already shipped when staff tried to hold or stop it."""
    with change_order(
        order, actor, AuditAction.REPORT_SHIPPED, permission=shop_events.HANDLE_SHOP_EVENT
    ) as entry:
        if order.status in (Order.Status.PROCESSING, Order.Status.HELD):
            transition_status(order, Order.Status.SHIPPED)
        elif not order.cancelled_at:
            raise Refusal(RefusalCode.ILLEGAL_MOVE)
        _apply_status(order, Order.Status.SHIPPED, actor)
        follow_address_change(order, Order.Status.SHIPPED, {}, actor)
        follow_item_cancellations(order, actor)
        events = shop_events.get_todo_events(order)
        shop_events.drop_events(events.filter(kind=ShopEvent.Kind.CANCELLED))
        entry.result = AuditResult.CONFLICT if order.cancelled_at else AuditResult.SHIPPED


def _audit_order(order: Order, entry: Entry) -> None:
    entry.customer_id, entry.order = order.customer_id, order.number
    entry.arguments["order"] = order.number
    write_entry(entry)


def _apply_status(order: Order, status: str, actor: Actor) -> None:
    if status not in (*SHIPPED, Order.Status.CANCELLED):
        return
    open_reviews = order.reviews.filter(status=Review.Status.OPEN).filter(kind__in=HOLDING_KINDS)
    for review in open_reviews:
        review.order = order
        close_unapproved(review, Review.Status.OVERTAKEN)
        entry = Entry(actor, AuditAction.CLOSE_REVIEW, {"status": status}, review=review.pk)
        entry.result = AuditResult.OVERTAKEN
        entry.refund = order.refunds.filter(review=review).values_list("pk", flat=True).first()
        _audit_order(order, entry)
    events = shop_events.get_todo_events(order)
    shop_events.drop_events(events.filter(kind__in=[ShopEvent.Kind.HELD, ShopEvent.Kind.RELEASED]))
    if status == Order.Status.CANCELLED:
        shop_events.complete_events(events.filter(kind=ShopEvent.Kind.CANCELLED))
    # Every later file repeats "shipped", which must not reopen a resolved conflict.
    elif order.cancelled_at and not order.conflicts.filter(kind=Conflict.Kind.SHIPPED).exists():
        enqueue_customer_mail("cancelled_order_shipped", order)
        open_conflict(order, Conflict.Kind.SHIPPED, actor)


def _check_payment(order: Order, effects: list[str], new_doubts: set[str], actor: Actor) -> None:
    """Hold the unpaid refunds if the evidence for them has changed."""
    if {"paid", "total"}.intersection(effects):
        owed = load_ledger(order).owed
        paid = order.total if order.paid is None else order.paid
        balance = paid - order.refunded_elsewhere - owed
        is_over_refunded = owed and balance < 0
        is_under_refunded = order.cancelled_at and order.paid is not None and balance > 0
        if is_over_refunded or is_under_refunded:
            open_conflict(order, Conflict.Kind.PAYMENT_CHANGED, actor)
            return
    unpaid = order.refunds.filter(status__in=Refund.OWED).exclude(status=Refund.Status.PAID)
    # A refund of single copies also depends on the prices.
    is_repriced = bool({"books", "total", "shipping_total"}.intersection(effects)) and any(
        refund.amount > get_review_handler(refund.kind).get_justified_amount(refund)
        for refund in unpaid
    )
    if is_repriced or (new_doubts & REFUND_HOLDING_DOUBTS and unpaid.exists()):
        open_conflict(order, Conflict.Kind.NEW_DOUBT, actor)
