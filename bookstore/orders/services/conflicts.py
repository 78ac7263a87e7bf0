"""Support resolves an order's open conflicts together, and with them its held refunds."""

from dataclasses import dataclass, replace
from decimal import Decimal

from django.db.models import F
from django.utils import timezone

from audit.codes import AuditAction
from audit.writer import Actor
from bookstore.core.action_kinds import ActionKind
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.models import Conflict, Order, Refund, ShopEvent
from bookstore.orders.ledger import load_ledger, sum_amounts
from bookstore.orders.policy import ZERO, get_refundable_amount
from bookstore.orders.selectors import load_order_snapshot
from bookstore.orders.services.base import change_order, transition_status
from bookstore.orders.services.decisions import reprice_reviews
from bookstore.orders.services.holds import audit_refund
from bookstore.orders.services.item_cancellations import restore_shipped_copies
from bookstore.orders.services.payments import mark_paid
from bookstore.orders.services.reconciliation import set_in_shop_total
from bookstore.orders.services.review_requests import get_review_handler
from bookstore.outbox.mail import enqueue_refund_mail
from bookstore.outbox.shop_events import drop_events, enqueue_shop_event

Resolution = Conflict.Resolution
UNEXPLAINED = Conflict.Kind.UNEXPLAINED_REFUND
RESOLVE_CONFLICT = "bookstore.resolve_conflict"


@dataclass(frozen=True)
class ConflictState:
    """The data that a resolution is based on."""

    conflicts: list[Conflict]
    held: list[Refund]
    # How much of each held refund can still be paid, without going over what the customer paid.
    payable_amounts: list[Decimal]
    # The increase of the shop's refund total that no refund of ours is known to explain.
    unexplained: Decimal
    # Our paid refunds that `unexplained` may include.
    includable: list[Refund]

    @property
    def payable(self) -> Decimal:
        return sum(self.payable_amounts, ZERO)

    @property
    def held_sum(self) -> Decimal:
        return sum_amounts(self.held)

    @property
    def held_outside_total(self) -> list[Refund]:
        return [refund for refund in self.held if not refund.in_shop_total]

    @property
    def shipped(self) -> bool:
        return any(conflict.kind == Conflict.Kind.SHIPPED for conflict in self.conflicts)

    @property
    def choices(self) -> list[str]:
        is_too_small = 0 < self.unexplained < sum_amounts(self.held_outside_total)
        availability = {
            Resolution.INCLUDED: self.includable,
            Resolution.PAY: self.payable > 0,
            Resolution.PAID: self.held and not is_too_small,
            Resolution.WITHDRAW: self.held,
            Resolution.NOTED: not self.held,
        }
        return [choice for choice, is_available in availability.items() if is_available]

    @property
    def seen(self) -> str:
        """A version string, which changes with any value that the conflict page shows."""
        rows: list[Conflict | Refund] = [*self.conflicts, *self.held, *self.includable]
        return " ".join([*(f"{row.pk}:{row.amount}" for row in rows), str(self.payable)])


def get_conflict_state(order: Order) -> ConflictState:
    ledger, snapshot = load_ledger(order), load_order_snapshot(order)
    held = [refund for refund in ledger.refunds if refund.status == Refund.Status.HELD]
    snapshot = replace(snapshot, refunded=snapshot.refunded - sum_amounts(held))
    remaining = get_refundable_amount(snapshot)
    payable_amounts = []
    for refund in held:
        amount = min(get_review_handler(refund.kind).get_justified_amount(refund), remaining)
        payable_amounts.append(amount)
        remaining -= amount

    conflicts = list(order.conflicts.filter(resolved_at=None).order_by("id"))
    unexplained = sum((c.amount for c in conflicts if c.kind == UNEXPLAINED), ZERO)
    includable: list[Refund] = []
    # Those that an earlier total excluded are the least likely to be in this one.
    for refund in sorted(ledger.paid_outside_total, key=lambda r: r.in_shop_total is False):
        if sum_amounts([*includable, refund]) <= unexplained:
            includable.append(refund)
    return ConflictState(conflicts, held, payable_amounts, unexplained, includable)


def resolve_conflicts(*, order: Order, resolution: str, seen: str, note: str, actor: Actor) -> None:
    """INCLUDED leaves the conflicts open while refunds are held, for a second decision on those."""
    with change_order(
        order, actor, AuditAction.RESOLVE_CONFLICT, permission=RESOLVE_CONFLICT
    ) as entry:
        state = get_conflict_state(order)
        if not state.conflicts:
            raise Refusal(RefusalCode.ALREADY_DECIDED)
        if seen != state.seen or resolution not in state.choices:
            raise Refusal(RefusalCode.OFFER_CHANGED, order=order.number)
        ids = [conflict.pk for conflict in state.conflicts]
        entry.arguments.update(conflicts=ids, note_length=len(note))
        entry.result, entry.approved_by = resolution, [actor.user_id] if actor.user_id else []

        if resolution == Resolution.INCLUDED:
            entry.amount = sum_amounts(state.includable)
            _attribute_increase(order, state.includable, actor)
            if state.held:
                return
        elif resolution == Resolution.PAID:
            if state.unexplained:
                _attribute_increase(order, state.held_outside_total, actor)
            for refund in state.held:
                mark_paid(refund, actor)
        if resolution != Resolution.INCLUDED:
            set_in_shop_total(state.includable, False)
        order.conflicts.filter(pk__in=ids).update(
            resolution=resolution, resolved_at=timezone.now(), resolved_by=actor.user_id, note=note
        )
        if resolution == Resolution.PAY:
            entry.amount = state.payable
            _pay_held_refunds(state)
        elif resolution == Resolution.WITHDRAW:
            _withdraw_held_refunds(order, state)
        for refund in state.held:
            audit_refund(refund, actor, AuditAction.SETTLE_REFUND, reason=resolution)
            if resolution != Resolution.PAID:
                enqueue_refund_mail(refund)


def _attribute_increase(order: Order, refunds: list[Refund], actor: Actor) -> None:
    """The unexplained increase was these refunds of ours, so that part is not the shop's own."""
    amount = sum_amounts(refunds)
    set_in_shop_total(refunds, True)
    order.refunded_elsewhere -= amount
    order.save(update_fields=["refunded_elsewhere"])
    order.conflicts.filter(kind=UNEXPLAINED, resolved_at=None).update(amount=F("amount") - amount)
    reprice_reviews(order, actor)


def _pay_held_refunds(state: ConflictState) -> None:
    # Every amount is reduced before any is due again, since PostgreSQL then checks their sum.
    for refund, amount in zip(state.held, state.payable_amounts, strict=True):
        if amount:
            refund.amount = amount
            refund.save(update_fields=["amount"])
        else:
            transition_status(refund, Refund.Status.WITHDRAWN)
    for refund in state.held:
        if refund.status == Refund.Status.HELD:
            transition_status(refund, Refund.Status.DUE)
            enqueue_shop_event(ShopEvent.Kind.REFUND_DUE, refund.order, refund)


def _withdraw_held_refunds(order: Order, state: ConflictState) -> None:
    has_shipped_items = any(c.kind == Conflict.Kind.ITEMS_SHIPPED for c in state.conflicts)
    for refund in state.held:
        transition_status(refund, Refund.Status.WITHDRAWN)
        if refund.kind == ActionKind.ITEM_CANCELLATION and (has_shipped_items or state.shipped):
            restore_shipped_copies(refund)
    if state.shipped:
        # The customer keeps the books, and can return them like any others.
        transition_status(order, Order.Status.SHIPPED, cancelled_at=None)
        drop_events(order.events.filter(kind=ShopEvent.Kind.CANCELLED))
