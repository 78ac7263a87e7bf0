"""Compares updates with the stored orders, without locking or writing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from decimal import Decimal
from typing import Any

from django.db.models import F
from django.db.models.expressions import RawSQL
from django.utils.translation import gettext as _

from bookstore.accounts.customers import find_erased_customers
from bookstore.core.bulk import build_id_array
from bookstore.core.review_reasons import ReviewReason
from bookstore.integrations.updates import OrderUpdate
from bookstore.integrations.upsert import merge
from bookstore.integrations.upsert.lines import (
    LineChanges,
    StoredLine,
    compare_lines,
    load_lines,
    restore_cancelled_copies,
)
from bookstore.integrations.upsert.merge import SHIPPED, OrderRow, UpdateSource
from bookstore.integrations.upsert.shipments import (
    ShipmentRow,
    accepts_shipments,
    build_shipment_rows,
    count_shippable_copies,
    derive_status,
    load_shipments,
)
from bookstore.models import Customer, Order, OrderLine, Refund, Review
from bookstore.orders.ledger import Ledger
from bookstore.orders.services.item_cancellations import CopyEvidence

COLUMNS = [column.attname for column in Order._meta.concrete_fields]
# PostgreSQL gives a row a new xmin with every write, which shows whether it changed since we read.
VERSION = RawSQL("bookstore_order.xmin::text", [])
# A file's dates may come without a zone, so an older order can seem this much younger.
ZONE_MARGIN = timedelta(days=1)
# This says no more than a status of shipped, so it needs no row.
IMPLICIT_SHIPMENTS = [ShipmentRow()]


@dataclass(slots=True)
class UpsertPlan:
    """The planned result of one update."""

    update: OrderUpdate
    # "created", "updated", "unchanged", "erased" or "contradicted"
    outcome: str
    # The order's columns after the update.
    order: OrderRow = field(default_factory=dict)
    changed: OrderRow = field(default_factory=dict)
    line_changes: LineChanges = field(default_factory=LineChanges)
    # These replace the stored shipments. Empty if those stay.
    shipments: list[ShipmentRow] = field(default_factory=list)
    # `update` with the status that follows from the shipments, and with cancelled copies restored.
    derived_update: OrderUpdate | None = None
    copy_evidence: CopyEvidence = field(default_factory=CopyEvidence)
    # It has a review, refund or cancellation here, which the update may close or conflict with.
    has_local_changes: bool = False
    conflict: bool = False
    # The reported refund total or a removal of copies is new evidence about a refund of ours.
    affects_refunds: bool = False
    # The sum of our paid and due refunds.
    local_refund_total: Decimal = Decimal(0)
    # The contradictory field and an error message. The rest of the update is then not applied.
    contradiction: tuple[str, str] | None = None

    @property
    def has_changes(self) -> bool:
        """Whether anything other than a timestamp changes."""
        columns = self.changed.keys() - merge.TIMESTAMP_COLUMNS
        return bool(self.line_changes or self.shipments or columns)


def plan_upserts(batch: Sequence[OrderUpdate], source: UpdateSource) -> Iterator[UpsertPlan]:
    rows = Order.objects.filter(number__in=[update.number for update in batch]).values(
        *COLUMNS, version=VERSION, owner=F("customer__user__email"), erased=F("customer__erased_at")
    )
    orders: dict[str, Any] = {order["number"]: order for order in rows}
    ids = [order["id"] for order in orders.values()]
    erased = find_erased_customers({update.email for update in batch})
    lines, requested_ids = load_lines(ids), filter_orders_with_requests(ids)
    shipments, refunds = load_shipments(ids), defaultdict(list)
    for refund in Refund.objects.filter(order__in=requested_ids):
        refunds[refund.order_id].append(refund)

    for update in batch:
        order = orders.get(update.number)
        if _is_erased(update, order, erased.get(update.email), source):
            yield UpsertPlan(update, "erased")
        elif order:
            ledger = Ledger(order["refunded_elsewhere"], refunds.get(order["id"], []))
            plan = _plan_update(
                order, lines[order["id"]], shipments[order["id"]], ledger, update, source
            )
            plan.has_local_changes = order["id"] in requested_ids or bool(order["cancelled_at"])
            plan.local_refund_total = ledger.owed
            yield plan
        else:
            yield _plan_creation(update, source)


def _plan_creation(update: OrderUpdate, source: UpdateSource) -> UpsertPlan:
    plan = UpsertPlan(update, "created", line_changes=compare_lines([], update))
    if shipments := build_shipment_rows(update, [], plan.line_changes):
        update = derive_status(update, shipments, count_shippable_copies([], plan.line_changes))
        plan.shipments = [] if shipments == IMPLICIT_SHIPMENTS else shipments
    plan.order = merge.build_order_row(update, source)
    return plan


def _is_erased(
    update: OrderUpdate, order: OrderRow | None, erased: Customer | None, source: UpdateSource
) -> bool:
    """An erasure covers the orders placed until then. A later order creates a new customer."""
    if order and (order["erased"] or order["owner"]):
        return bool(order["erased"])
    if erased is None or erased.erased_at is None:
        return False
    # A date in the future is a misread one, and no proof of a later order.
    return not erased.erased_at + ZONE_MARGIN < update.placed_at <= source.at + ZONE_MARGIN


def _plan_update(
    order: OrderRow,
    lines: list[StoredLine],
    shipments: list[ShipmentRow],
    ledger: Ledger,
    update: OrderUpdate,
    source: UpdateSource,
) -> UpsertPlan:
    if contradiction := _find_contradiction(order, ledger, update):
        # If the update is correct after all, evidence of less money must hold an unpaid refund.
        flagged = merge.flag_contradiction(order)
        if merge.reverses_payment(order, update):
            flagged = merge.flag_contradiction(flagged, ReviewReason.UNKNOWN_PAYMENT)
        if (update.refunded or 0) > ledger.reported_total:
            flagged = merge.flag_contradiction(flagged, ReviewReason.UNREAD_REFUND)
        flagged["shop_updated_at"] = source.get_timestamp(update)
        changed = {name: value for name, value in flagged.items() if value != order[name]}
        changed = {} if merge.is_outdated(order, update, source) else changed
        row = order | changed
        return UpsertPlan(update, "contradicted", row, changed, contradiction=contradiction)

    plan = UpsertPlan(update, "unchanged")
    if restored := restore_cancelled_copies(order, lines, update):
        update, plan.line_changes = restored
    elif update.lines:
        plan.line_changes = compare_lines(lines, update)
    plan.copy_evidence = _build_copy_evidence(update, plan.line_changes)
    if update.shipments or shipments:
        update = _plan_shipments(plan, order, lines, shipments, update, source)
    plan.derived_update = update
    if is_late := merge.is_late(order, update, source):
        plan.line_changes = LineChanges()
        plan.copy_evidence = replace(plan.copy_evidence, removed={})
    was_disputed = ReviewReason.LINE_CHANGED in order["doubts"]
    is_disputed = plan.line_changes.is_disputed if update.lines else was_disputed
    doubts = {ReviewReason.LINE_CHANGED} if is_disputed else set()
    increase = 0 if update.refunded is None else update.refunded - ledger.reported_total
    if increase < 0:
        doubts.add(ReviewReason.REFUNDS_DECREASED)
    plan.changed = merge.get_changed_columns(order, update, source, doubts)
    if increase > 0:
        # Provisional where we have refunds too: under the lock, they may explain the increase.
        plan.changed["refunded_elsewhere"] = ledger.shop_refunded + increase
    unreported = ledger.get_unreported(paid_before=source.get_timestamp(update))
    plan.affects_refunds = bool(unreported or plan.copy_evidence.removed) and not is_late
    plan.order = order | plan.changed
    is_changed_here = bool(order["cancelled_at"] or order["address_changed_at"])
    is_changed_here |= any(line.cancelled for line in lines)
    plan.conflict = is_changed_here and update.status in SHIPPED
    plan.outcome = "updated" if plan.has_changes else "unchanged"
    return plan


def _build_copy_evidence(update: OrderUpdate, changes: LineChanges) -> CopyEvidence:
    """`update` is as the shop sent it, before its status is derived from shipments."""
    is_complete = update.status == Order.Status.DELIVERED
    if update.shipments:
        is_complete = any(shipment.lines is None for shipment in update.shipments)
    statuses = update.is_shipped_by_index.items()
    is_shipped_by_id = {changes.line_ids[index]: is_shipped for index, is_shipped in statuses}
    return CopyEvidence(changes.removed, is_complete, is_shipped_by_id)


def _plan_shipments(
    plan: UpsertPlan,
    order: OrderRow,
    lines: list[StoredLine],
    stored: list[ShipmentRow],
    update: OrderUpdate,
    source: UpdateSource,
) -> OrderUpdate:
    """Set `plan.shipments`. Returns `update` with its derived status, less ignored shipments."""
    incoming = build_shipment_rows(update, stored, plan.line_changes)
    shippable = count_shippable_copies(lines, plan.line_changes)
    update = derive_status(update, incoming, shippable)
    if incoming == (stored or IMPLICIT_SHIPMENTS):
        return update
    if is_late := merge.is_late(order, update, source):
        shippable = count_shippable_copies(lines, LineChanges())
        # A late update inserts no line, so a stored line may be the one that it says has shipped.
        if any(line_id < 0 for row in incoming for line_id, _count in row.copies or ()):
            return replace(update, shipments=[])
    is_newer = merge.is_newer(order, update, source)
    if accepts_shipments(
        order["status"], stored, incoming, shippable, is_late=is_late, is_newer=is_newer
    ):
        plan.shipments = incoming
        return update
    return replace(update, shipments=[])


def _find_contradiction(
    order: OrderRow, ledger: Ledger, update: OrderUpdate
) -> tuple[str, str] | None:
    # An order that was imported without an email keeps its generated account.
    if update.email and order["owner"] and update.email != order["owner"].lower():
        return "email", _("This order belongs to another customer.")
    if update.currency != order["currency"] and ledger.refunds:
        return "currency", _("This order has a refund in %(currency)s.") % order
    return None


def filter_orders_with_requests(ids: Sequence[int]) -> set[int]:
    """Return those of `ids` that have a review, a refund or a cancelled copy."""
    querysets = Review.objects, Refund.objects, OrderLine.objects.filter(cancelled__gt=0)
    requests = (queryset.filter(order__in=build_id_array(ids)) for queryset in querysets)
    return {pk for queryset in requests for pk in queryset.values_list("order", flat=True)}
