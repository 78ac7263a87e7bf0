"""The "My orders" page. Its buttons make the same cards as the chat, with no worker or model."""

from functools import partial

from django import forms
from django.core.exceptions import BadRequest
from django.core.paginator import Page, Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST, require_safe

from assistant.cards.buttons import offer_card
from assistant.cards.kinds import CardKind, get_kinds
from assistant.cards.propose import Proposal, evaluate_proposal
from assistant.replies.book_groups import build_book_groups
from assistant.replies.orders import format_status_label
from assistant.replies.reply import build_external_link
from assistant.text.normalization import fold_to_ascii
from assistant.web.customer_view import customer_view, respond_done
from assistant.web.events import event_view
from assistant.web.fragments import ClientState, Fragment, FragmentSource, build_fragment
from assistant.web.request_status import load_request_statuses
from audit.writer import Actor
from bookstore.core.action_kinds import ORDER_KIND_CHOICES, ActionKind
from bookstore.core.money import format_money
from bookstore.models import Order, OrderLine, Review
from bookstore.orders.addresses import format_address
from bookstore.orders.notices import describe_shop_refund
from bookstore.orders.selectors import load_customer_snapshot, load_shipment_notices
from bookstore.orders.services.decisions import withdraw_review
from bookstore.orders.snapshots import CustomerSnapshot, OrderSnapshot

PAGE_SIZE = 10
TONES = {"held": "warning", "shipped": "success", "delivered": "success"}


class SearchForm(forms.Form):
    q = forms.CharField(max_length=200, required=False)


class OfferForm(forms.Form):
    order = forms.CharField(max_length=32)
    kind = forms.ChoiceField(choices=ORDER_KIND_CHOICES)


@require_safe
@customer_view
def show_orders(request: HttpRequest, customer_id: int) -> HttpResponse:
    page = _get_page(request, customer_id)
    client = ClientState.from_request(request, customer_id)
    fragments = _build_fragments([order.id for order in page], client)
    context = {"page": page, "fragments": fragments, "tab": "orders"}
    return render(request, "orders/page.html", context)


@event_view
def stream_order_events(request: HttpRequest, customer_id: int) -> FragmentSource:
    return partial(_build_fragments, [order.id for order in _get_page(request, customer_id)])


@require_POST
@customer_view
def post_offer(request: HttpRequest, customer_id: int) -> HttpResponse:
    if not (form := OfferForm(request.POST)).is_valid():
        raise BadRequest
    number, kind = form.cleaned_data["order"], form.cleaned_data["kind"]
    return redirect("card", offer_card(customer_id=customer_id, number=number, kind=kind).id)


@require_POST
@customer_view
def post_withdraw(request: HttpRequest, customer_id: int, review_id: int) -> HttpResponse:
    review = get_object_or_404(Review, id=review_id, customer_id=customer_id)
    withdraw_review(review=review, actor=Actor("customer", customer_id))
    return respond_done(request)


def _get_page(request: HttpRequest, customer_id: int) -> Page[Order]:
    if not (search := SearchForm(request.GET)).is_valid():
        raise BadRequest
    orders = Order.objects.filter(customer_id=customer_id).order_by("-placed_at", "-id")
    if query := search.cleaned_data["q"]:
        # Normalized here and not in SQL, so that "calikusu" finds "Çalıkuşu".
        normalized_query = fold_to_ascii(query)
        books = OrderLine.objects.filter(order__customer_id=customer_id)
        rows = books.values_list("order_id", "title")
        ids = [order_id for order_id, title in rows if normalized_query in fold_to_ascii(title)]
        orders = orders.filter(Q(number__icontains=query.removeprefix("#")) | Q(id__in=ids))
    return Paginator(orders.only("id"), PAGE_SIZE).get_page(request.GET.get("page"))


def _build_fragments(order_ids: list[int], client: ClientState) -> list[Fragment]:
    addresses = dict(Order.objects.filter(id__in=order_ids).values_list("number", "address"))
    customer = load_customer_snapshot(client.customer_id, addresses)
    all_statuses = load_request_statuses(client.customer_id, order_ids)
    all_notices = load_shipment_notices(client.customer_id)
    fragments = []
    for order in customer.orders:
        groups = build_book_groups(order, timezone.now())
        kinds = _get_allowed_kinds(order, customer)
        # An overdue parcel shows this button itself.
        problem = (
            kinds.pop(ActionKind.PROBLEM, None) if any(g.is_reportable for g in groups) else None
        )
        statuses = [status for status in all_statuses if status.request.order_id == order.id]
        address = format_address(addresses[order.number])
        notices = [notice for notice in all_notices if notice.order_id == order.id]
        label, tone = format_status_label(order), TONES.get(order.status, "")
        if order.status == Order.Status.CANCELLED and any(each.is_cancellation for each in notices):
            label, tone = _("cancelled, but shipped"), "warning"
        versions = [status.version for status in statuses]
        inputs = (order, groups, address, list(kinds), versions, notices)
        fragment = build_fragment(f"order-{order.id}", *inputs)
        context: dict[str, object] = {
            "badge": {"label": label, "tone": tone},
            "shop_refund": describe_shop_refund(order.number, order.shop_refunded, order.currency),
            "total": format_money(order.total, order.currency),
            "kinds": list(kinds.values()),
            "parcel_kinds": [problem] if problem else [],
            "groups": groups,
            "has_parcels": any(group.shipment for group in groups),
            "has_parcel_tracking": any(each.tracking_number for each in order.shipments),
            "invoice": build_external_link(_("Invoice"), order.invoice_url),
        }
        context |= {"order": order, "address": address, "notices": notices, "statuses": statuses}
        fragments.append(client.render_fragment(fragment, "orders/order.html", **context))
    return fragments


def _get_allowed_kinds(order: OrderSnapshot, customer: CustomerSnapshot) -> dict[str, CardKind]:
    """The registered kinds that have a `button_label` and that the policy allows, by code."""
    kinds = {code: kind for code, kind in get_kinds().items() if kind.button_label}
    proposals = (evaluate_proposal(code, order, customer) for code in kinds)
    return {each.kind: kinds[each.kind] for each in proposals if isinstance(each, Proposal)}
