"""An order's copies grouped by parcel, for "My orders" and the desk's order panel."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django.utils.translation import gettext as _

from assistant.replies.parcels import (
    describe_progress,
    describe_unshipped_dates,
    get_parcel_contents,
)
from assistant.replies.reply import Link, build_external_link
from bookstore.models import Order, OrderLine
from bookstore.orders.fulfilment import is_overdue
from bookstore.orders.problem_policy import get_claimable_copies
from bookstore.orders.snapshots import OrderSnapshot, ShipmentSnapshot


class Book(NamedTuple):
    title: str
    author: str
    quantity: int


class Step(NamedTuple):
    text: str
    # "done", "pending" or "overdue".
    state: str


@dataclass(frozen=True)
class BookGroup:
    heading: str
    books: list[Book]
    steps: tuple[Step, ...] = ()
    shipment: ShipmentSnapshot | None = None
    link: Link | None = None
    # The parcel is overdue, and a problem report can still name one of its copies.
    is_reportable: bool = False


def build_book_groups(order: OrderSnapshot, now: datetime) -> list[BookGroup]:
    """One group for each parcel, one for the unshipped copies, and one for all other copies."""
    parcels = [
        (shipment, {line.id: shipment.copies[line.id] for line in contents})
        for shipment in order.shipments
        if (contents := get_parcel_contents(order, shipment))
    ]
    groups, remaining = [], Counter({line.id: line.quantity for line in order.lines})
    for number, (shipment, copies) in enumerate(parcels, 1):
        heading = _("Parcel %(number)s") % {"number": number} if len(parcels) > 1 else _("Parcel")
        groups.append(_build_parcel_group(heading, order, shipment, copies, now))
        remaining -= Counter(copies)

    if lines := [x for x in order.lines if x.unshipped and x.type == OrderLine.Type.PHYSICAL]:
        copies = {line.id: line.unshipped for line in lines}
        heading = "" if order.status == Order.Status.UNKNOWN else _("Not shipped yet")
        steps = tuple(Step(text, "pending") for text in describe_unshipped_dates(order, lines, now))
        groups.append(BookGroup(heading, _list_books(order, copies), steps))
        remaining -= Counter(copies)
    if remaining:
        # Digital items, and copies that were cancelled or refunded before dispatch.
        heading = _("Not being shipped") if groups else ""
        groups.append(BookGroup(heading, _list_books(order, remaining)))
    return groups


def _build_parcel_group(
    heading: str,
    order: OrderSnapshot,
    shipment: ShipmentSnapshot,
    copies: Mapping[int, int],
    now: datetime,
) -> BookGroup:
    dispatch, arrival = describe_progress(order, shipment, now)
    is_late = is_overdue(order, shipment, now)
    arrival_state = "done" if shipment.is_delivered else "overdue" if is_late else "pending"
    steps = (Step(dispatch, "done"), Step(arrival, arrival_state))
    return BookGroup(
        heading,
        _list_books(order, copies),
        tuple(step for step in steps if step.text),
        shipment,
        build_external_link(_("Track the parcel"), shipment.tracking_url),
        is_reportable=is_late and bool(copies.keys() & get_claimable_copies(order, now).keys()),
    )


def _list_books(order: OrderSnapshot, copies: Mapping[int, int]) -> list[Book]:
    return [Book(x.title, x.author, copies[x.id]) for x in order.lines if x.id in copies]
