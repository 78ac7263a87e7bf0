"""Changing an order's address, and detecting a shipment that did not use the change."""

from collections.abc import Mapping
from datetime import datetime
from itertools import takewhile

from django.conf import settings
from django.utils import timezone

from audit.codes import AuditAction, AuditResult
from audit.writer import Actor
from bookstore.core.action_kinds import ActionKind
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.core.review_reasons import ReviewReason
from bookstore.models import AddressChange, Conflict, Order, Refund, Review, ShopEvent
from bookstore.orders.address_comparison import is_same_country, is_same_destination, normalize_text
from bookstore.orders.policy import ZERO, Offer
from bookstore.orders.selectors import load_order_snapshot
from bookstore.orders.services.base import NO_CARD, ChangeResult, Origin, change_order
from bookstore.orders.services.holds import open_conflict
from bookstore.orders.services.review_requests import (
    ApprovalTerms,
    ReviewHandler,
    open_review,
    release_order,
)
from bookstore.outbox.mail import enqueue_customer_mail
from bookstore.outbox.shop_events import (
    complete_events,
    drop_events,
    enqueue_shop_event,
    get_todo_events,
)


def change_address(
    *, order: Order, address: dict[str, str], shown: Offer, actor: Actor, origin: Origin = NO_CARD
) -> ChangeResult:
    """`address` is the cleaned data of an AddressForm."""
    with change_order(order, actor, AuditAction.CONFIRM_ADDRESS, origin) as entry:
        offer = settings.POLICY.get_address_offer(load_order_snapshot(order), timezone.now())
        if not offer.honours(shown):
            raise Refusal(RefusalCode.OFFER_CHANGED, order=order.number)
        reason = offer.review_reason or shown.review_reason
        # Every self-service address card states this rule, since it precedes the form's input.
        if order.has_country and not is_same_country(order.address["country"], address["country"]):
            reason = ReviewReason.COUNTRY_CHANGED.value
        if reason:
            offer = Offer(offer.amount, reason)
            return open_review(order, ActionKind.ADDRESS, offer, entry, origin, address=address)

        set_address(order, address)
        entry.result = AuditResult.ADDRESS_CHANGED
        entry.approved_by = [actor.user_id] if actor.user_id else []
        return ChangeResult(entry.result)


class AddressReview(ReviewHandler):
    code = ActionKind.ADDRESS
    has_refund = False

    def get_terms(self, review: Review, copies: Mapping[int, int] | None) -> ApprovalTerms:
        return ApprovalTerms(ZERO)

    def apply(self, review: Review, due: Refund | None, copies: Mapping[int, int]) -> None:
        set_address(review.order, review.address, review)
        release_order(review.order)


def set_address(order: Order, address: dict[str, str], review: Review | None = None) -> None:
    """The caller holds the locks, and has checked the policy or the approvals."""
    previous_address = order.address
    order.address, order.address_changed_at = address, timezone.now()
    order.save(update_fields=["address", "address_changed_at"])
    enqueue_shop_event(ShopEvent.Kind.ADDRESS_CHANGED, order)
    order.address_changes.create(
        customer_id=order.customer_id,
        review=review,
        event=order.events.filter(kind=ShopEvent.Kind.ADDRESS_CHANGED).latest("id"),
        previous_address=previous_address,
    )
    enqueue_customer_mail("address_changed", order, review)


def follow_address_change(
    order: Order,
    reported_status: str,
    reported_address: Mapping[str, str],
    actor: Actor,
    reported_at: datetime | None = None,
) -> None:
    """Open a conflict if the shop reports a shipment that did not use the changed address.

    `reported_address` is empty if the report has none; the acknowledgement then decides.
    `reported_at` is the report's source time, and defaults to now. The caller holds the lock.
    """
    if reported_status not in Order.SHIPPED_STATUSES or not order.address_changed_at:
        return
    changes = list(order.address_changes.select_related("event").order_by("-id"))
    if not changes:
        return
    latest = changes[0]
    if reported_address:
        if not _matches_change(reported_address, order.address, latest.previous_address):
            _revert_change(order, reported_address, actor)
            return
        complete_events(get_todo_events(order).filter(kind=ShopEvent.Kind.ADDRESS_CHANGED))
    elif not latest.is_shipped:
        now = reported_at or timezone.now()
        if pending := list(takewhile(lambda change: not _is_acknowledged(change, now), changes)):
            _revert_change(order, pending[-1].previous_address, actor)
            return
    latest.is_shipped = True
    latest.save(update_fields=["is_shipped"])


def _is_acknowledged(change: AddressChange, at: datetime) -> bool:
    done_at = change.event.done_at
    # A shop's timestamps may have whole seconds only.
    return done_at is not None and done_at.replace(microsecond=0) <= at


def _matches_change(
    reported: Mapping[str, str], new: Mapping[str, str], previous: Mapping[str, str]
) -> bool:
    """Whether `reported` is `new`. The recipient counts only if nothing else was changed."""
    if not is_same_destination(reported, new):
        return False
    reported_name, new_name, previous_name = (
        normalize_text(address.get("name", "")) for address in (reported, new, previous)
    )
    return not (
        is_same_destination(reported, previous) and reported_name == previous_name != new_name
    )


def _revert_change(order: Order, parcel_address: Mapping[str, str], actor: Actor) -> None:
    # Without `address_changed_at` the shop's updates set the address again, and a repeated
    # report opens no second conflict.
    order.address, order.address_changed_at = dict(parcel_address), None
    order.save(update_fields=["address", "address_changed_at"])
    drop_events(order.events.filter(kind=ShopEvent.Kind.ADDRESS_CHANGED))
    enqueue_customer_mail("address_overtaken", order)
    open_conflict(order, Conflict.Kind.ADDRESS_OVERTAKEN, actor)
