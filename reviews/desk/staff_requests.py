"""Starting an action on behalf of a customer, under the customer's policy."""

from typing import NamedTuple

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from assistant.cards.handlers import Action, CardHandler
from assistant.cards.kinds import CardKind
from assistant.models import Conversation
from audit.admin_base import render_page
from bookstore.core.admin_pages import get_staff_actor, report_form_errors, require_permission
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.core.permissions import ACT_FOR_CUSTOMER, require_support
from bookstore.core.review_reasons import ReviewReason
from bookstore.integrations.connectors.refresh import reread_order
from bookstore.models import Order
from bookstore.orders.policy import ZERO, Offer
from bookstore.orders.selectors import load_customer_snapshot
from bookstore.orders.services.base import Origin
from bookstore.orders.services.decisions import count_required_approvers, get_terms
from reviews.desk.approvers import describe_approvers
from reviews.desk.forms import OfferForm, serialize_copies
from reviews.desk.late_returns import offers_late_return

# For the refusals whose text refers the customer to support.
STAFF_MESSAGES = {
    RefusalCode.RETURN_WINDOW_CLOSED: gettext_lazy(
        "Order %(order)s was delivered more than %(days)s days ago, so its return period has ended."
    ),
    RefusalCode.NOT_PROCESSING: gettext_lazy(
        "Order %(order)s can't be changed here in its current status. Change it in the shop."
    ),
    RefusalCode.ALREADY_CLAIMED: gettext_lazy(
        "Those books of order %(order)s are already in a request, or have been refunded or "
        "replaced."
    ),
}


class StartPage(NamedTuple):
    kind: CardKind
    handler: CardHandler


def show_start_page(request: HttpRequest, order_id: int, page: StartPage) -> HttpResponse:
    require_permission(request, ACT_FOR_CUSTOMER)
    order = get_object_or_404(Order, pk=order_id)
    if request.method != "POST":
        return _render_start_page(request, order, page)
    handler, offer_form = page.handler, OfferForm(request.POST)
    form = handler.build_staff_form(order, data=request.POST, files=request.FILES)
    if offer_form.errors or form.errors:
        report_form_errors(request, offer_form)
        report_form_errors(request, form)
        return _render_start_page(request, order, page, status=400)
    shown_books = serialize_copies(selected := _get_selection(request, order, page))
    if page.kind.requires_selection and request.POST.get("shown_books") != shown_books:
        # The agent sees the refund for these copies before confirming it.
        return _render_start_page(request, order, page, status=200 if selected else 400)
    # The approver can read the chat, if this agent has one with the customer.
    chats = Conversation.objects.filter(customer=order.customer_id, agent=request.user.pk)
    origin = Origin(conversation=chats.order_by("-active_at").values_list("id", flat=True).first())
    shown, actor = Offer(**offer_form.cleaned_data), get_staff_actor(request)
    if not shown.review_reason:
        # If the order has changed or cannot be read, the service refuses the offer that was shown.
        reread_order(order)
    try:
        result = handler.execute(Action(order, shown, form.get_input(), actor, origin))
    except Refusal as refusal:
        messages.error(request, _describe_refusal(refusal))
        return _render_start_page(request, order, page, status=409)
    if result.review:
        required_count = count_required_approvers(result.review, get_terms(result.review).amount)
        approvers = describe_approvers(request, required_count)
        messages.success(request, _("The request is in the queue.") + " " + approvers)
        return redirect("admin:bookstore_review_change", result.review.pk)
    messages.success(request, handler.start_success_message % {"order": order.number})
    return redirect("admin:bookstore_order_change", order.pk)


def _get_selection(request: HttpRequest, order: Order, page: StartPage) -> dict[int, int]:
    """The posted copies, by line id, if the offer of `page` depends on them."""
    if not page.kind.requires_selection:
        return {}
    form = page.handler.build_staff_form(order, data=request.POST)
    copies = form.get_copies() if form.is_valid() else {}
    return {line_id: count for line_id, count in copies.items() if count}


def _render_start_page(
    request: HttpRequest, order: Order, page: StartPage, status: int = 200
) -> HttpResponse:
    handler, customer = page.handler, load_customer_snapshot(order.customer_id, [order.number])
    title = handler.start_title % {"order": order.number}
    context = {"title": title, "order": order, "handler": handler}
    context["offers_late_return"] = offers_late_return(handler, customer.orders[0])
    try:
        require_support(get_staff_actor(request), order.customer_id, ACT_FOR_CUSTOMER)
        selected, card_kind = _get_selection(request, order, page), page.kind
        offer = card_kind.get_selection_offer(customer.orders[0], customer, selected)
        context["offer"], context["shown_books"] = offer, serialize_copies(selected)
        context["needs_selection"] = card_kind.requires_selection and not selected
    except Refusal as refusal:
        context["refusal_message"] = _describe_refusal(refusal)
    else:
        context["form"] = handler.build_staff_form(order, initial=request.POST.dict())
        context["offer_form"] = OfferForm(initial=vars(offer))
        context["reason_label"] = offer.review_reason and ReviewReason(offer.review_reason).label
        if offer.review_reason and not context["needs_selection"]:
            policy, snapshot = settings.POLICY, customer.orders[0]
            required_count = policy.count_required_approvers(snapshot, offer.amount)
            min_count = policy.count_required_approvers(snapshot, ZERO)
            is_exact = card_kind.has_exact_amount or min_count == required_count
            context["approvers"] = describe_approvers(request, required_count, is_exact=is_exact)
    return render_page(request, Order, "desk/start", status=status, **context)


def _describe_refusal(refusal: Refusal) -> str:
    return str(STAFF_MESSAGES.get(refusal.code, refusal.code.label) % refusal.details)
