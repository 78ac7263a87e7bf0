"""The decision page: all that an agent needs to know about one review, and its buttons."""

from contextlib import suppress
from functools import partial
from typing import Any

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from assistant.cards.forms import CopiesForm
from audit.admin_base import render_page
from audit.codes import AuditResult
from bookstore.core.admin_pages import get_staff_actor, report_form_errors, require_permission
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.core.permissions import DECIDE_REVIEW, is_same_person, require_support
from bookstore.core.review_reasons import ReviewReason
from bookstore.models import OrderLine, Refund, Review
from bookstore.orders.services import decisions
from bookstore.orders.services.review_requests import ReviewStep, get_review_handler
from reviews.desk.approvers import describe_approvers
from reviews.desk.forms import ApproveForm, DeclineForm, serialize_copies
from reviews.desk.later_messages import check_messages_read, get_read_marker, load_later_turns
from reviews.desk.selectors import get_earlier_claims, get_next_review
from reviews.desk.transcript import load_transcript
from reviews.desk.warnings import describe_warning

RECENT_REFUND_COUNT, RECENT_TURN_COUNT = 10, 6
COMMON_STEPS = {
    "claim": ReviewStep(decisions.claim_review),
    "unclaim": ReviewStep(decisions.unclaim_review),
    "withdraw": ReviewStep(decisions.withdraw_review),
}


def show_decision_page(request: HttpRequest, review: Review) -> HttpResponse:
    if request.method != "POST":
        return _render_decision(request, review)
    require_permission(request, DECIDE_REVIEW)
    try:
        return _run_step(request, review, request.POST.get("step", ""))
    except Refusal as refusal:
        review = Review.objects.get(pk=review.pk)
        is_decided = refusal.code == RefusalCode.ALREADY_DECIDED
        messages.error(request, _describe_decision(review) if is_decided else refusal.message)
        return _render_decision(request, review, status=409)


def _run_step(request: HttpRequest, review: Review, step: str) -> HttpResponse:
    actor = get_staff_actor(request)
    if step == "skip":
        return open_next_review(request, after=review)
    if step == "recalculate":
        return _render_decision(request, review)
    if definition := {**COMMON_STEPS, **get_review_handler(review.kind).steps}.get(step):
        definition.run(review=review, actor=actor)
        if not (message := definition.success_message):
            return redirect(request.path)
    elif step == "approve":
        data, resolution = request.POST.copy(), request.POST.get("resolution", "")
        # A resolution with a calculated amount has its own hidden field.
        if shown_amount := data.get(f"amount_{resolution}"):
            data["amount"] = shown_amount
        if not (form := ApproveForm(data, books=_get_books(review))).is_valid():
            report_form_errors(request, form)
            return _render_decision(request, review, status=400)
        amount, reason = form.cleaned_data["amount"], form.cleaned_data["left_out"]
        shown_books = form.cleaned_data["shown_books"]
        if shown_books and shown_books != serialize_copies(form.get_copies()):
            raise Refusal(RefusalCode.BOOKS_CHANGED)
        outcome = decisions.approve_review(
            review=review,
            amount=amount,
            copies=form.get_copies(),
            reason=reason,
            acknowledged=request.POST.getlist("acknowledged"),
            resolution=resolution,
            precondition=partial(check_messages_read, request, review),
            actor=actor,
        )
        if outcome == AuditResult.APPROVED:
            message = _("The request for order %(order)s is approved.")
        else:
            message = _(
                "Your approval for order %(order)s is saved. A second agent must approve too."
            )
    elif step == "decline":
        if not (decline_form := DeclineForm(request.POST)).is_valid():
            report_form_errors(request, decline_form)
            return _render_decision(request, review, status=400)
        decisions.decline_review(review=review, actor=actor, **decline_form.cleaned_data)
        message = _("The request for order %(order)s is declined.")
    else:
        raise BadRequest
    messages.success(request, message % {"order": review.order.number})
    return open_next_review(request)


def open_next_review(request: HttpRequest, after: Review | None = None) -> HttpResponse:
    if review := get_next_review(request.user.pk, after):
        return redirect("admin:bookstore_review_change", review.pk)
    messages.info(request, _("Nothing else is waiting for you."))
    return redirect("admin:bookstore_review_changelist")


def _describe_decision(review: Review) -> str:
    values = {"status": review.get_status_display(), "agent": review.decided_by}
    if review.decided_by:
        return _("This was decided first by %(agent)s: %(status)s. You changed nothing.") % values
    return _("This request was closed first: %(status)s. You changed nothing.") % values


def _get_books(review: Review) -> list[tuple[OrderLine, int]]:
    return [(book.line, book.quantity) for book in review.books.select_related("line")]


def _render_decision(request: HttpRequest, review: Review, status: int = 200) -> HttpResponse:
    user, order = request.user, review.order
    refunds = Refund.objects.filter(customer=review.customer_id).exclude(order=order)
    approvals = (
        decisions.get_review_approvals(review) if not review.decided_at else review.approvals
    )
    context = {
        "title": _("%(kind)s of order %(order)s")
        % {"kind": capfirst(review.get_kind_display()), "order": order.number},
        "review": review,
        "order": order,
        "refund": Refund.objects.filter(review=review).first(),
        "books": review.books.select_related("line"),
        "approvals": list(approvals.select_related("agent").order_by("id")),
        "recent_refunds": refunds.select_related("order").order_by("-created_at")[
            :RECENT_REFUND_COUNT
        ],
        "is_late_return": review.reason == ReviewReason.LATE_RETURN,
        "is_own_order": is_same_person(user.pk, review.customer_id),
    }
    if review.problem:
        context["photo_ids"] = list(review.photos.values_list("id", flat=True))
        context["earlier_claims"] = get_earlier_claims(review)
    if review.status in Review.UNDECIDED:
        context["later_turns"] = later_turns = load_later_turns(review)
        context["read_marker"] = get_read_marker(later_turns)
    if review.conversation and user.has_perm("assistant.view_conversation"):
        context["history"] = load_transcript(
            review.customer_id, review.conversation, RECENT_TURN_COUNT, review.created_at
        )
    if review.status in Review.UNDECIDED and user.has_perm(DECIDE_REVIEW):
        context |= _build_forms_context(request, review)
    return render_page(request, Review, "desk/decision", status=status, **context)


def _build_forms_context(request: HttpRequest, review: Review) -> dict[str, Any]:
    """The forms with their typed values, and the approval terms for the selected copies."""
    posted, books = request.POST.dict(), _get_books(review)
    first_approval = decisions.get_review_approvals(review).first()
    # A second agent starts from the books that the first approved.
    terms = decisions.get_terms(review)
    with suppress(Refusal):
        terms = decisions.get_terms(review, dict(first_approval.books) if first_approval else None)
    books_error = ""
    if posted.get("step") in ("recalculate", "approve"):
        # Bound, so that invalid counts stay as they were typed, beside their errors.
        books_form = CopiesForm(posted, books=books)
        if not books_form.is_valid():
            books_error = _("Correct the copies, then press Recalculate.")
        else:
            try:
                terms = decisions.get_terms(review, books_form.get_copies())
            except Refusal:
                books_error = _("Choose at least one copy, or decline the return.")
    else:
        counts = {f"copies_{line.pk}": terms.copies.get(line.pk, 0) for line, _max_count in books}
        books_form = CopiesForm(books=books, initial=counts)

    # The amount field holds only what this agent typed, never a calculated amount.
    typed_amount = "" if "amount_is_calculated" in posted else posted.get("amount", "")
    reason = posted.get("left_out", review.internal_note)
    resolutions = get_review_handler(review.kind).get_resolutions(review, terms)
    # A replacement needs no amount, so the browser must not require one.
    approve_form = ApproveForm(
        initial={"amount": typed_amount, "left_out": reason}, use_required_attribute=not resolutions
    )
    if not terms.is_partial and not books_error:
        zero_label = _("If you refund less or nothing, why (the customer reads this)")
        approve_form.fields["left_out"].label = zero_label
    may_be_zero = terms.is_amount_uncertain or (terms.copies and not terms.amount)

    max_amount = max(each.amount for each in [terms, *resolutions.values()])
    matches_first, refusal_message = False, ""
    if first_approval and first_approval.books == terms.books:
        matches_first = terms.is_amount_uncertain or first_approval.amount == terms.amount
    required_count = decisions.count_required_approvers(review, max_amount)
    try:
        require_support(get_staff_actor(request), review.customer_id, DECIDE_REVIEW)
        decisions.check_approver(review, get_staff_actor(request))
    except Refusal as refusal:
        refusal_message = refusal.message
        if refusal.code == RefusalCode.OWN_REQUEST:
            approvers = describe_approvers(request, required_count)
            refusal_message = _("You started this request.") + " " + approvers
    return {
        "terms": terms,
        "resolutions": resolutions,
        "chosen_resolution": posted.get("resolution", ""),
        "refusal_message": refusal_message,
        "first_approval": first_approval,
        "matches_first": matches_first,
        "has_conflict": review.order.conflicts.filter(resolved_at=None).exists(),
        "needs_two_approvers": required_count > 1,
        "books_form": books_form,
        "books_error": books_error,
        "shown_books": serialize_copies(terms.copies),
        "warnings": [describe_warning(code, review.order) for code in terms.warnings],
        "acknowledged": request.POST.getlist("acknowledged"),
        "asks_for_amount": terms.is_amount_uncertain or (books_error and typed_amount),
        "asks_for_reason": terms.is_partial or may_be_zero or reason,
        "approve_form": approve_form,
        "decline_form": DeclineForm(initial=posted),
    }
