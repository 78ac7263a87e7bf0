"""Where an order's books are: a paragraph for each parcel, and one for what has not shipped."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone
from django.utils.timezone import localdate
from django.utils.translation import gettext as _
from django.utils.translation import pgettext

from assistant.replies.orders import format_date, format_subject
from assistant.replies.questions import build_next_steps
from assistant.replies.reply import Part, build_external_link
from bookstore.models import Order, OrderLine
from bookstore.orders.fulfilment import (
    estimate_unshipped_delivery,
    get_expected_delivery,
    is_overdue,
)
from bookstore.orders.snapshots import (
    CustomerSnapshot,
    LineSnapshot,
    OrderSnapshot,
    ShipmentSnapshot,
)


def render_parcels(
    order: OrderSnapshot, lines: Sequence[LineSnapshot], topic: str, customer: CustomerSnapshot
) -> Iterator[Part]:
    """Only the parcels that contain one of `lines`. Each starts with the answer to `topic`."""
    now, in_parcels = timezone.now(), set()
    for shipment in sorted(order.shipments, key=lambda shipment: shipment.is_delivered):
        contents = get_parcel_contents(order, shipment)
        if any(line in lines for line in contents):
            in_parcels.update(contents)
            yield _render_parcel(order, shipment, contents, topic, customer, now)
    if unshipped := [line for line in lines if line.unshipped and _is_physical(line)]:
        yield Part(" ".join(_describe_unshipped(order, unshipped, topic, now)))
    if others := [(x.title, 1) for x in lines if not _is_physical(x) and x not in in_parcels]:
        text = _("No parcel is sent for %(subject)s.")
        yield Part(text % {"subject": format_subject(order, others)})


def get_return_deadline(order: OrderSnapshot, shipment: ShipmentSnapshot) -> datetime | None:
    delivered_at = shipment.delivered_at or order.delivered_at
    if not (shipment.is_delivered and delivered_at):
        return None
    return delivered_at + timedelta(days=settings.POLICY.return_days)


def get_parcel_contents(order: OrderSnapshot, shipment: ShipmentSnapshot) -> list[LineSnapshot]:
    """A digital line counts only if `shipment` has a carrier or a tracking number."""
    is_tracked = bool(shipment.carrier or shipment.tracking_number)
    return [
        line
        for line in order.lines
        if shipment.copies.get(line.id) and (is_tracked or _is_physical(line))
    ]


def describe_progress(
    order: OrderSnapshot, shipment: ShipmentSnapshot, now: datetime
) -> tuple[str, str]:
    """The sentences about dispatch and arrival. The first is empty if nothing is known of it."""
    values = _format_values(order, shipment, now) | {"parcel": pgettext("the parcel", "It")}
    return _describe_dispatch(shipment) % values, _describe_arrival(order, shipment, now) % values


def _format_values(
    order: OrderSnapshot, shipment: ShipmentSnapshot, now: datetime
) -> dict[str, str]:
    return {
        "shipped": format_date(shipment.shipped_at) if shipment.shipped_at else "",
        "arrival": format_date(
            shipment.delivered_at
            or (shipment.is_delivered and order.delivered_at)
            or get_expected_delivery(order, shipment, now).day
        ),
        "carrier": shipment.carrier,
        "tracking": shipment.tracking_number,
    }


def _is_physical(line: LineSnapshot) -> bool:
    return line.type == OrderLine.Type.PHYSICAL


def _render_parcel(
    order: OrderSnapshot,
    shipment: ShipmentSnapshot,
    contents: Sequence[LineSnapshot],
    topic: str,
    customer: CustomerSnapshot,
    now: datetime,
) -> Part:
    facts = {
        "dispatch": _describe_dispatch(shipment),
        "arrival": _describe_arrival(order, shipment, now),
        "carrier": _describe_carrier(shipment, is_asked=topic == "carrier"),
        "tracking": _describe_tracking(shipment, is_asked=topic == "tracking"),
    }
    first = topic if topic in facts else "arrival" if shipment.is_delivered else "dispatch"
    copies = [(line.title, shipment.copies[line.id]) for line in contents]
    parcel = _("Your parcel with %(subject)s") % {"subject": format_subject(order, copies)}
    values = _format_values(order, shipment, now)
    sentences = [facts.pop(first) % {"parcel": parcel, **values}]
    values["parcel"] = pgettext("the parcel", "It")
    sentences += [fact % values for fact in facts.values() if fact]

    link = build_external_link(_("Track the parcel"), shipment.tracking_url)
    if topic == "tracking" and not link:
        sentences.append(_("The shop has given no tracking link."))
    deadline = get_return_deadline(order, shipment)
    if deadline and deadline > now and any(x.delivered and _is_physical(x) for x in contents):
        sentences.append(
            _("You can ask for a return until %(date)s.") % {"date": format_date(deadline)}
        )
    tools = ["report_problem"] if is_overdue(order, shipment, now) else []
    if choices := build_next_steps(tools, order, customer):
        sentences.append(_("It is overdue, so you can report a problem to support."))
    return Part(" ".join(sentences), choices=choices, link=link)


def _describe_dispatch(shipment: ShipmentSnapshot) -> str:
    if shipment.is_delivered:
        return _("%(parcel)s was shipped on %(shipped)s.") if shipment.shipped_at else ""
    if shipment.shipped_at:
        return _("%(parcel)s was shipped on %(shipped)s and is on its way.")
    return _("%(parcel)s has shipped and is on its way.")


def _describe_arrival(order: OrderSnapshot, shipment: ShipmentSnapshot, now: datetime) -> str:
    if shipment.is_delivered and (shipment.delivered_at or order.delivered_at):
        return _("%(parcel)s was delivered on %(arrival)s.")
    if shipment.is_delivered:
        return _("%(parcel)s has been delivered, but the shop has not told us when.")
    day, is_estimate = get_expected_delivery(order, shipment, now)
    if day < localdate(now) and is_estimate:
        return _(
            "%(parcel)s should have arrived around %(arrival)s by my estimate, "
            "but no delivery is recorded."
        )
    if day < localdate(now):
        return _("%(parcel)s was expected on %(arrival)s, but no delivery is recorded.")
    if is_estimate:
        return _("%(parcel)s should arrive around %(arrival)s, which is only an estimate.")
    return _("%(parcel)s is expected on %(arrival)s.")


def _describe_carrier(shipment: ShipmentSnapshot, *, is_asked: bool) -> str:
    if shipment.carrier:
        return _("%(parcel)s was sent with %(carrier)s.")
    return _("%(parcel)s has no carrier on record.") if is_asked else ""


def _describe_tracking(shipment: ShipmentSnapshot, *, is_asked: bool) -> str:
    if shipment.tracking_number:
        return _("%(parcel)s has the tracking number %(tracking)s.")
    return _("%(parcel)s has no tracking number on record.") if is_asked else ""


def _describe_unshipped(
    order: OrderSnapshot, lines: Sequence[LineSnapshot], topic: str, now: datetime
) -> Iterator[str]:
    subject = format_subject(order, ((line.title, line.unshipped) for line in lines))
    if order.status == Order.Status.UNKNOWN:
        yield _("I can't see whether the shop has shipped %(subject)s.") % {"subject": subject}
        return
    yield _("The shop has not shipped %(subject)s yet.") % {"subject": subject}
    if topic == "carrier":
        yield _("The carrier is not known until then.")
    elif topic == "tracking":
        yield _("There is no tracking number until then.")
    yield from describe_unshipped_dates(order, lines, now)


def describe_unshipped_dates(
    order: OrderSnapshot, lines: Sequence[LineSnapshot], now: datetime
) -> Iterator[str]:
    """The release date of each pre-order in `lines`, and the estimated delivery date."""
    for line in lines:
        if line.release_date and line.release_date >= localdate(now):
            values = {"book": line.title, "date": format_date(line.release_date)}
            yield _("%(book)s is a pre-order, and is released on %(date)s.") % values
    if day := estimate_unshipped_delivery(order, now):
        yield _("I estimate delivery around %(date)s.") % {"date": format_date(day)}
    elif order.status != Order.Status.UNKNOWN:
        text = _("I can't estimate a delivery date while the order is %(status)s.")
        yield text % {"status": Order.Status(order.status).label}
