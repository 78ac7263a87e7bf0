"""Read queries. A snapshot takes up to five, on columns that are granted to the reader login."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from operator import itemgetter
from typing import Any

from django.db.models import Count, Exists, F, OuterRef, QuerySet, Subquery
from django.utils import timezone

from audit.codes import AuditAction
from audit.models import AuditEntry
from bookstore.core.prepared import EqualsAny, PreparedQuery
from bookstore.core.review_reasons import ReviewReason
from bookstore.models import AddressChange, Conflict, Order, OrderLine, Refund, Review, Shipment
from bookstore.orders.fulfilment import Row, build_line, build_shipments
from bookstore.orders.notices import SHIPMENT_MESSAGES, ShipmentNotice
from bookstore.orders.pricing import cap_line_totals
from bookstore.orders.snapshots import (
    CustomerSnapshot,
    LineSnapshot,
    OrderSnapshot,
    RequestSnapshot,
)

COPIED_COLUMNS = (
    *("id", "number", "status", "currency", "total", "paid", "shipping_total"),
    *("placed_at", "delivered_at", "tracking", "imported_at"),
)
ORDER_COLUMNS = (*COPIED_COLUMNS, "refunded_elsewhere", "doubts", "restored_at")
LINE_COLUMNS = (
    *("id", "title", "quantity", "total", "sku", "author", "type", "release_date"),
    *("returned", "cancelled", "refunded_quantity"),
)
SHIPMENT_COLUMNS = (
    *("carrier", "tracking_number", "tracking_url"),
    *("shipped_at", "expected_at", "delivered_at", "copies"),
)
REVIEW_COLUMNS = ("id", "order_id", "kind", "status", "created_at")
REFUND_COLUMNS = ("order_id", "review_id", "kind", "status", "amount", "route", "created_at")


# By customer id: the order numbers that were requested, and their snapshot.
_shared_snapshots = ContextVar[dict[int, tuple[set[str], CustomerSnapshot]]]("shared_snapshots")


@PreparedQuery
def _fetch_orders(customer_id: int, numbers: list[str] | None, since: datetime) -> Any:
    """Most customers have no refund or review, so flags tell which further queries are needed."""
    orders = Order.objects.filter(customer_id=customer_id).order_by("-placed_at", "-id")
    if numbers is not None:
        orders = orders.filter(EqualsAny(F("number"), numbers))
    changes = AddressChange.objects.filter(
        customer_id=customer_id, review=None, created_at__gt=since
    )
    return orders.values(
        *(*ORDER_COLUMNS, "has_country", "invoice_url", "is_remainder_cancelled"),
        has_shipments=Exists(Shipment.objects.filter(order=OuterRef("id"))),
        has_refunds=Exists(Refund.objects.filter(customer_id=customer_id)),
        has_reviews=Exists(Review.objects.filter(customer_id=customer_id)),
        address_change_count=Subquery(
            changes.values("customer_id").annotate(count=Count("*")).values("count")
        ),
    )


@PreparedQuery
def _fetch_lines(order_ids: list[int]) -> Any:
    return OrderLine.objects.filter(EqualsAny(F("order"), order_ids)).values(
        "order_id", *LINE_COLUMNS
    )


@PreparedQuery
def _fetch_shipments(order_ids: list[int]) -> Any:
    shipments = Shipment.objects.filter(EqualsAny(F("order"), order_ids))
    return shipments.values("order_id", *SHIPMENT_COLUMNS)


@PreparedQuery
def _fetch_refund_rows(customer_id: int) -> Any:
    return Refund.objects.filter(customer_id=customer_id).values(*REFUND_COLUMNS)


@PreparedQuery
def _fetch_review_rows(customer_id: int) -> Any:
    return Review.objects.filter(customer_id=customer_id).values(*REVIEW_COLUMNS)


def load_customer_snapshot(
    customer_id: int, numbers: Collection[str] | None = None, *, using: str = "default"
) -> CustomerSnapshot:
    """All of the customer's orders, or those among `numbers`."""
    window_start = timezone.now() - timedelta(hours=24)
    numbers = None if numbers is None else [*numbers]
    if not (newest_first := _fetch_orders(customer_id, numbers, window_start, using=using)):
        return CustomerSnapshot(())
    rows, flags = {row["id"]: row for row in newest_first}, newest_first[0]
    shipped_ids = [row["id"] for row in newest_first if row["has_shipments"]]
    lines = _group_by_order(_fetch_lines([*rows], using=using))
    shipments = _group_by_order(_fetch_shipments(shipped_ids, using=using) if shipped_ids else [])
    refunds = _fetch_refund_rows(customer_id, using=using) if flags["has_refunds"] else []
    reviews = _fetch_review_rows(customer_id, using=using) if flags["has_reviews"] else []

    refunded: dict[int, Decimal] = defaultdict(Decimal)
    self_served_today = Decimal(0)
    for refund in refunds:
        if refund["route"] == Refund.Route.SELF_SERVICE and refund["created_at"] > window_start:
            self_served_today += refund["amount"]
        if refund["status"] in Refund.OWED:
            refunded[refund["order_id"]] += refund["amount"]

    orders = []
    for order_id, row in rows.items():
        parcels = build_shipments(row, lines[order_id], shipments[order_id])
        status = "cancelled" if row["is_remainder_cancelled"] else row["status"]
        order_lines = [build_line(line, parcels, status) for line in lines[order_id]]
        orders.append(
            replace(
                build_order_snapshot(row, order_lines, refunded[order_id]),
                has_country=row["has_country"],
                invoice_url=row["invoice_url"],
                shipments=parcels,
                address_change_count=row["address_change_count"] or 0,
            )
        )
    requests = _build_requests(rows, refunds, reviews)
    return CustomerSnapshot(tuple(orders), self_served_today, requests)


@contextmanager
def share_snapshots() -> Iterator[None]:
    """Within the block, `load_shared_snapshot` reads each order once."""
    reset_token = _shared_snapshots.set({})
    try:
        yield
    finally:
        _shared_snapshots.reset(reset_token)


def discard_shared_snapshots() -> None:
    _shared_snapshots.get({}).clear()


def load_shared_snapshot(customer_id: int, numbers: Collection[str]) -> CustomerSnapshot:
    """For display only: the result may be as old as the enclosing `share_snapshots` block."""
    shared = _shared_snapshots.get({})
    loaded_numbers, snapshot = shared.get(customer_id, (set(), CustomerSnapshot(())))
    if not loaded_numbers.issuperset(numbers):
        loaded_numbers = {*loaded_numbers, *numbers}
        snapshot = load_customer_snapshot(customer_id, loaded_numbers)
        shared[customer_id] = loaded_numbers, snapshot
    return replace(
        snapshot,
        orders=tuple(order for order in snapshot.orders if order.number in numbers),
        requests=tuple(request for request in snapshot.requests if request.order in numbers),
    )


def _group_by_order(rows: list[dict[str, Any]]) -> dict[int, list[Row]]:
    groups: dict[int, list[Row]] = defaultdict(list)
    for row in rows:
        groups[row.pop("order_id")].append(row)
    return groups


def _build_requests(
    orders: Mapping[int, Row], refunds: Collection[Row], reviews: Collection[Row]
) -> tuple[RequestSnapshot, ...]:
    """The refunds, and the reviews that have none, newest first."""
    withdrawable = {r["id"] for r in reviews if "withdrawn" in Review.TRANSITIONS[r["status"]]}
    with_refund = {refund["review_id"] for refund in refunds}
    without_refund = [
        {**review, "review_id": review["id"], "amount": Decimal(0)}
        for review in reviews
        if review["id"] not in with_refund
    ]
    return tuple(
        RequestSnapshot(
            orders[row["order_id"]]["number"],
            **{name: row[name] for name in ("kind", "status", "amount", "review_id")},
            is_withdrawable=row["review_id"] in withdrawable,
        )
        for row in sorted([*refunds, *without_refund], key=itemgetter("created_at"), reverse=True)
        if row["order_id"] in orders
    )


def build_order_snapshot(
    row: Mapping[str, Any], lines: Sequence[LineSnapshot], refunded_here: Decimal
) -> OrderSnapshot:
    """`row` holds ORDER_COLUMNS. Lines that add up to more than the order are scaled down."""
    doubts = [ReviewReason.RESTORED] * bool(row["restored_at"]) + row["doubts"]
    is_line_changed = ReviewReason.LINE_CHANGED in doubts
    # A line that the shop removed during its return was paid for, though the total has dropped.
    limit = max(row["total"], row["paid"] or 0) if is_line_changed else row["total"]
    totals = [line.total for line in lines]
    capped = cap_line_totals(totals, limit - (row["shipping_total"] or Decimal(0)))
    if capped != totals:
        lines = [replace(line, total=total) for line, total in zip(lines, capped, strict=True)]
        # Without the shipping cost, the size of the discount is unknown.
        doubts += [ReviewReason.UNEXPLAINED_DISCOUNT] * (row["shipping_total"] is None)
    return OrderSnapshot(
        **{name: row[name] for name in COPIED_COLUMNS},
        lines=tuple(lines),
        refunded=row["refunded_elsewhere"] + refunded_here,
        shop_refunded=row["refunded_elsewhere"],
        doubts=tuple(map(str, doubts)),
    )


def get_last_restore_time() -> datetime | None:
    """Not for the agent worker, which cannot read the audit trail."""
    restores = AuditEntry.objects.filter(tool=AuditAction.MARK_RESTORED).order_by("-at")
    return restores.values_list("at", flat=True).first()


def load_order_snapshot(order: Order) -> OrderSnapshot:
    return load_customer_snapshot(order.customer_id, [order.number]).orders[0]


def _filter_requests[Request: (Refund, Review)](
    requests: QuerySet[Request], customer_id: int, order_ids: list[int] | None
) -> QuerySet[Request]:
    requests = requests.filter(customer_id=customer_id).select_related("order")
    return requests if order_ids is None else requests.filter(EqualsAny(F("order"), order_ids))


@PreparedQuery
def _fetch_refunds(customer_id: int, order_ids: list[int] | None) -> QuerySet[Refund]:
    return _filter_requests(Refund.objects.select_related("review"), customer_id, order_ids)


@PreparedQuery
def _fetch_reviews_without_refund(
    customer_id: int, order_ids: list[int] | None
) -> QuerySet[Review]:
    return _filter_requests(Review.objects.filter(refund=None), customer_id, order_ids)


def load_requests(customer_id: int, order_ids: list[int] | None = None) -> list[Refund | Review]:
    """The customer's refunds, and the reviews that have none, oldest first."""
    requests: list[Refund | Review] = [
        *_fetch_refunds(customer_id, order_ids),
        *_fetch_reviews_without_refund(customer_id, order_ids),
    ]
    return sorted(requests, key=lambda request: request.created_at)


@PreparedQuery
def _fetch_shipment_conflicts(customer_id: int) -> QuerySet[Conflict]:
    conflicts = Conflict.objects.filter(order__customer=customer_id, kind__in=SHIPMENT_MESSAGES)
    return conflicts.select_related("order").order_by("id")


def load_shipment_notices(customer_id: int) -> list[ShipmentNotice]:
    """Oldest first."""
    return [*map(ShipmentNotice.from_conflict, _fetch_shipment_conflicts(customer_id))]
