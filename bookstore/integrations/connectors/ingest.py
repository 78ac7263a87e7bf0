"""Stores what a connector has read, through the same upserts as files and the shop API.

An update's time is the start of the request that read it, by our clock. The shop's own timestamps
may have whole seconds only, and do not change with every refund or shipment.
"""

import logging
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext as _

from audit.codes import AuditAction, AuditResult
from audit.writer import SHOP, Entry, write_entry
from bookstore.integrations.connectors.own_changes import identify_refunds, verify_hold
from bookstore.integrations.connectors.protocol import (
    ProductChanges,
    Resource,
    ShopOrder,
    UnreadableOrder,
)
from bookstore.integrations.connectors.registry import get_connector
from bookstore.integrations.connectors.validation import clean_text, clean_update
from bookstore.integrations.products.upsert import upsert_products
from bookstore.integrations.upsert.batch import upsert_orders
from bookstore.integrations.upsert.merge import UpdateSource
from bookstore.integrations.upsert.order_numbers import AmbiguousOrderNumbers
from bookstore.models import Order, OrderLink, Product, RefreshRequest
from bookstore.orders.services.freshness import mark_unconfirmed

logger = logging.getLogger(__name__)

# A file's date may lack both its time and its zone.
MAX_PLACEMENT_DIFFERENCE = timedelta(days=2)
# These say nothing about the order, and the next attempt may succeed.
TRANSIENT_ERRORS = (InterfaceError, OperationalError)


def read_order(external_id: str) -> ShopOrder | None:
    """Fetch and store one order. Return None if it is missing or could not be applied."""
    read_at = timezone.now()
    record = get_connector().fetch_order(external_id)
    if record is None:
        links = OrderLink.objects.filter(external_id=external_id)
        links.filter(order=None).delete()
        if links.exists():
            _store_problem(external_id, _("The shop no longer has this order."), read_at)
        return None
    counts = store_orders([record], read_at)
    is_applied = not (counts["unreadable"] or counts["contradicted"] or counts["erased"])
    return record if is_applied and isinstance(record, ShopOrder) else None


def store_orders(records: Sequence[ShopOrder | UnreadableOrder], read_at: datetime) -> Counter[str]:
    """Return the count of each outcome of the upsert, and of "unreadable"."""
    problems = [record for record in records if isinstance(record, UnreadableOrder)]
    by_id = {record.external_id: record for record in records if isinstance(record, ShopOrder)}
    numbers = [record.update.number for record in by_id.values()]
    # A query of its own, since an OR across the join would scan both tables.
    orders = Order.objects.in_bulk(numbers, field_name="number")
    order_ids = [order.pk for order in orders.values()]
    related = OrderLink.objects.filter(Q(external_id__in=by_id) | Q(order__in=order_ids))
    links = {link.external_id: link for link in related.select_related("order")}
    ids_by_number = {link.order.number: link.external_id for link in links.values() if link.order}

    valid = []
    for external_id, record in by_id.items():
        link = links.get(external_id)
        order = link.order if link else None
        if order:
            # The shop may have renumbered it.
            record.update.number = order.number
        try:
            if ids_by_number.setdefault(record.update.number, external_id) != external_id:
                message = _("Another order in the shop also has the number %(number)s.")
                raise ValueError(message % {"number": record.update.number})
            order = order or _match_unlinked_order(record, orders.get(record.update.number))
            record.update.updated_at = read_at
            verify_hold(record, order, read_at)
            identify_refunds(record, order)
            clean_update(record.update)
            valid.append(record)
        except ValueError as error:
            problems.append(UnreadableOrder(external_id, str(error)))
        except TRANSIENT_ERRORS:
            raise
        except Exception as error:
            problems.append(_report_error(external_id, error))

    counts = _upsert_valid_orders(valid, read_at, problems) if valid else Counter[str]()
    for problem in problems:
        _store_problem(problem.external_id, problem.reason, read_at)
        if problem.should_retry:
            RefreshRequest.objects.get_or_create(
                resource=Resource.ORDER, external_id=problem.external_id
            )
    return counts + Counter(unreadable=len(problems))


def _match_unlinked_order(record: ShopOrder, order: Order | None) -> Order | None:
    """Return `order`, which has the number of `record`. Raise ValueError for another purchase.

    A shop that has changed platforms may use a number again, even for the same customer.
    """
    if order and abs(order.placed_at - record.update.placed_at) > MAX_PLACEMENT_DIFFERENCE:
        message = _("The stored order %(number)s was placed on another date.")
        raise ValueError(message % {"number": order.number})
    return order


def _report_error(external_id: str, error: Exception) -> UnreadableOrder:
    """The reason omits the text of `error`, which may quote the order."""
    logger.error("Order %s of the shop could not be stored", external_id, exc_info=error)
    reason = _("This order could not be stored (%(error)s).") % {"error": type(error).__name__}
    return UnreadableOrder(external_id, reason)


def _upsert_valid_orders(
    records: Sequence[ShopOrder], read_at: datetime, problems: list[UnreadableOrder]
) -> Counter[str]:
    """One order that is rejected must not stop the others, so it is appended to `problems`."""
    try:
        return _upsert_and_link(records, read_at)
    except TRANSIENT_ERRORS:
        raise
    except Exception as error:
        if len(records) > 1:
            results = (_upsert_valid_orders([record], read_at, problems) for record in records)
            return sum(results, Counter())
        if isinstance(error, AmbiguousOrderNumbers):
            problems.append(UnreadableOrder(records[0].external_id, error.message))
        else:
            problems.append(_report_error(records[0].external_id, error))
        return Counter()


@transaction.atomic
def _upsert_and_link(records: Sequence[ShopOrder], read_at: datetime) -> Counter[str]:
    source = UpdateSource(read_at, is_file=False)
    plans = upsert_orders([record.update for record in records], source, SHOP)
    links = []
    for record, plan in zip(records, plans, strict=True):
        if plan.contradiction:
            # It may be another order with the same number, which must never be written to.
            _store_problem(record.external_id, plan.contradiction[1], read_at)
        elif plan.outcome != "erased":
            link = OrderLink(external_id=record.external_id, order_id=plan.order["id"])
            link.customer_external_id, link.read_at = record.customer_external_id, read_at
            links.append(link)
    # A slow request must not overwrite the result of one that started later.
    newer = OrderLink.objects.filter(
        external_id__in=[link.external_id for link in links], read_at__gt=read_at
    )
    newer_ids = set(newer.values_list("external_id", flat=True))
    OrderLink.objects.bulk_create(
        [link for link in links if link.external_id not in newer_ids],
        update_conflicts=True,
        unique_fields=["external_id"],
        update_fields=["order", "customer_external_id", "read_at", "problem"],
    )
    # The upsert clears this for the shop API, whose data never becomes stale.
    order_ids = [link.order_id for link in links if link.order_id]
    Order.objects.filter(pk__in=order_ids).update(imported_at=read_at)

    counts = Counter(plan.outcome for plan in plans)
    if counts.keys() - {"unchanged", "erased"}:
        entry = Entry(SHOP, AuditAction.SYNC_ORDERS, dict(counts), result=AuditResult.UPDATED)
        if len(plans) == 1:
            entry.order, entry.customer_id = plans[0].update.number, plans[0].order["customer_id"]
        write_entry(entry)
    return counts


@transaction.atomic
def _store_problem(external_id: str, reason: str, read_at: datetime) -> None:
    # The order's lock precedes the link's, as in the upsert.
    if order := Order.objects.filter(link__external_id=external_id).first():
        mark_unconfirmed(order)
    values = {"problem": clean_text(reason), "read_at": read_at}
    OrderLink.objects.update_or_create(external_id=external_id, defaults=values)


@transaction.atomic
def store_products(changes: ProductChanges) -> Counter[str]:
    """Return the counts of "created", "updated", "unchanged" and "removed"."""
    by_sku = {update["sku"]: update for update in changes.updates}
    counts = upsert_products(list(by_sku.values()))
    removed = Product.objects.filter(sku__in=set(changes.removed_skus) - by_sku.keys())
    counts["removed"] = removed.delete()[1].get(Product._meta.label, 0)
    if counts.total() > counts["unchanged"]:
        write_entry(Entry(SHOP, AuditAction.IMPORT_PRODUCTS, {"layout": "connector", **counts}))
    return counts
