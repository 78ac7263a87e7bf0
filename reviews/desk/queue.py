"""The approval queue. It has no actions: each review is decided on its own page."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from django.contrib import admin
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext

from assistant.cards.handlers import get_handlers
from assistant.cards.kinds import get_kind
from audit.admin_base import AdminRoute, Tile
from bookstore.core.admin_pages import StageListFilter, format_age, render_badge, require_permission
from bookstore.core.money import format_money
from bookstore.core.permissions import DECIDE_REVIEW
from bookstore.models import Photo, Review
from bookstore.orders.admin_base import RecordAdmin
from bookstore.orders.services.decisions import get_valid_approvals
from reviews.desk.decision import open_next_review, show_decision_page
from reviews.desk.late_returns import LateReturnHandler, LateReturnKind
from reviews.desk.selectors import WAITING_SINCE, get_overdue_reviews, get_waiting_reviews
from reviews.desk.staff_requests import StartPage, show_start_page


class ReviewStageFilter(StageListFilter):
    stages = {
        "waiting": _("Waiting for support"),
        "overdue": _("Overdue"),
        "mine": _("Claimed by me"),
        "in_post": _("Returns in the post"),
        "all": _("All, newest first"),
    }

    def queryset(self, request: HttpRequest, queryset: QuerySet[Review]) -> QuerySet[Review]:
        undecided = queryset.filter(status__in=Review.UNDECIDED)
        return {
            "waiting": queryset.filter(status__in=Review.WAITING_FOR_SUPPORT),
            "overdue": queryset.filter(pk__in=get_overdue_reviews()),
            "mine": undecided.filter(claimed_by=request.user.pk),
            "in_post": queryset.filter(status=Review.Status.ACCEPTED),
        }.get(self.get_stage(request), queryset)


@admin.register(Review)
class QueueAdmin(RecordAdmin[Review]):
    list_title = _("Approval queue")
    list_display = (
        *("format_subject", "format_wait", "format_total", "reason", "customer"),
        *("render_status", "get_agent"),
    )
    list_filter = (ReviewStageFilter, "kind", "reason")
    list_select_related = ("order", "customer__user", "refund", "claimed_by", "decided_by")
    auto_refresh = True
    change_list_template = "admin/desk/queue.html"

    def get_routes(self) -> list[AdminRoute]:
        routes = [
            *super().get_routes(),
            ("next/", "next", self.open_next),
            ("photos/<int:photo_id>/", "photo", self.show_photo),
        ]
        start_pages = {
            kind: StartPage(get_kind(kind), handler)
            for kind, handler in get_handlers().items()
            if handler.start_title
        }
        start_pages["late_return"] = StartPage(LateReturnKind(), LateReturnHandler())
        for name, page in start_pages.items():
            view = partial(show_start_page, page=page)
            routes.append((f"start/<int:order_id>/{name}/", f"start_{name}", view))
        return routes

    def get_queryset(self, request: HttpRequest) -> QuerySet[Review]:
        approvals = get_valid_approvals().filter(review=OuterRef("pk"))
        return super().get_queryset(request).annotate(approved_once=Exists(approvals))

    def get_ordering(self, request: HttpRequest) -> list[Any]:
        if ReviewStageFilter.get_stage(request) == "all":
            return ["-id"]
        return [WAITING_SINCE.asc(), "id"]

    def show_record(self, request: HttpRequest, pk: int) -> HttpResponse:
        return show_decision_page(request, get_object_or_404(Review, pk=pk))

    def open_next(self, request: HttpRequest) -> HttpResponse:
        require_permission(request, DECIDE_REVIEW)
        return open_next_review(request)

    def show_photo(self, request: HttpRequest, photo_id: int) -> HttpResponse:
        # Auditors read reviews, but not what the customer attached to them.
        require_permission(request, "bookstore.view_customer")
        return HttpResponse(bytes(get_object_or_404(Photo, pk=photo_id).data), "image/jpeg")

    def get_tiles(self, request: HttpRequest) -> Iterator[Tile]:
        if not request.user.has_perm(DECIDE_REVIEW):
            return
        url, overdue_count = self.get_url(), get_overdue_reviews().count()
        hint = ngettext("%(n)s is overdue", "%(n)s are overdue", overdue_count)
        hint = hint % {"n": overdue_count} if overdue_count else str(_("Nothing is overdue"))
        count = get_waiting_reviews().count()
        yield Tile(_("Approval queue"), url, hint, count, is_urgent=bool(overdue_count), priority=1)
        count = Review.objects.filter(status=Review.Status.ACCEPTED).count()
        hint = str(_("Mark them received when the books arrive"))
        yield Tile(_("Returns in the post"), f"{url}?stage=in_post", hint, count, priority=3)

    @admin.display(description=_("request"))
    def format_subject(self, review: Review) -> str:
        return capfirst(str(review))

    @admin.display(description=_("age"))
    def format_wait(self, review: Review) -> str:
        return format_age(review.waiting_since, review.overdue)

    @admin.display(description=_("amount"))
    def format_total(self, review: Review) -> str | None:
        refund = getattr(review, "refund", None)
        return format_money(refund.amount, refund.currency) if refund else None

    @admin.display(description=_("status"))
    def render_status(self, review: Any) -> str:
        if review.approved_once and review.status in Review.UNDECIDED:
            return render_badge(_("needs a second approval"), "warn")
        return str(review.get_status_display())

    @admin.display(description=_("agent"))
    def get_agent(self, review: Review) -> object:
        return review.decided_by if review.decided_at else review.claimed_by
