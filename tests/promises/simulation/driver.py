"""The simulation's only access to the product: the shop's API, the import and the services."""

import io
from typing import NamedTuple

from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection
from django.utils import timezone
from rest_framework.test import APIRequestFactory

from audit.writer import SHOP, Actor
from bookstore.core.errors import Refusal
from bookstore.integrations.api import OrderUpsert
from bookstore.integrations.imports import run_import
from bookstore.models import Order, OrderImport, Refund, Review, ShopEvent
from bookstore.orders.policy import get_cancellable_copies
from bookstore.orders.selectors import load_customer_snapshot, load_order_snapshot
from bookstore.orders.services import cancellations, conflicts, decisions, payments, returns
from bookstore.orders.services.item_cancellations import cancel_items
from bookstore.orders.services.problems import report_problem
from bookstore.orders.services.review_requests import get_review_handler
from bookstore.orders.services.shop_events import mark_event_done

# One query, because it runs after every step.
OBSERVATION_QUERY = """
SELECT 'order', id, status, '', NULL::numeric, NULL::uuid FROM bookstore_order
UNION ALL SELECT 'returnable_line', id, '', '', NULL, NULL FROM bookstore_orderline
    WHERE quantity > returned + cancelled
UNION ALL SELECT 'removal', id, status, kind, NULL, NULL FROM bookstore_shopevent
    WHERE kind = 'order.items_cancelled'
UNION ALL SELECT 'review', id, status, kind, NULL, NULL FROM bookstore_review
UNION ALL SELECT 'refund', id, status, kind, amount, NULL FROM bookstore_refund
UNION ALL SELECT 'conflict', id, resolution, kind, amount, NULL FROM bookstore_conflict
UNION ALL SELECT 'request', id, status, kind, amount, payment_id FROM bookstore_shopevent
    WHERE kind = %s
ORDER BY 1, 2
"""


class Row(NamedTuple):
    table: str
    id: int
    status: str
    kind: str
    amount: object
    payment_id: object


class Driver:
    """The database holds one order at a time."""

    def __init__(self, agent):
        self.agent = Actor("staff", agent.pk)
        self.rows = []

    def refresh_rows(self):
        with connection.cursor() as cursor:
            cursor.execute(OBSERVATION_QUERY, [ShopEvent.Kind.REFUND_DUE.value])
            self.rows = [Row(*row) for row in cursor.fetchall()]

    def find_rows(self, table, *statuses):
        rows = [row for row in self.rows if row.table == table]
        return [row for row in rows if not statuses or row.status in statuses]

    def put_order(self, number, body):
        authorization = {"Authorization": f"Bearer {settings.SHOP_API_KEY}"}
        request = APIRequestFactory().put("/", body, format="json", headers=authorization)
        response = OrderUpsert.as_view()(request, number=number)
        assert response.status_code in (200, 201, 409), response.data
        return response.data.get("outcome", "refused")

    def import_file(self, content, exported_at):
        """`exported_at` is None for a copy of an imported file, whose time nobody states."""
        options = {"export_time_stated": bool(exported_at)}
        job = OrderImport(exported_at=exported_at or timezone.now(), options=options)
        run_import(job, io.BytesIO(content), actor=SHOP)
        assert job.status == "imported", job.problems
        return "imported"

    def cancel_order(self):
        """Confirm what a card would offer. Return the outcome, the amount and the reason."""
        order = Order.objects.get()
        try:
            offer = settings.POLICY.get_cancellation_offer(
                load_order_snapshot(order), 0, timezone.now()
            )
        except Refusal as refusal:
            return "refused", None, refusal.code
        done = cancellations.cancel_order(order=order, shown=offer, actor=get_customer(order))
        return done.outcome, offer.amount, offer.review_reason

    def cancel_copy(self, choose):
        """Cancel one copy. Return the outcome, the amount and the copies by title."""
        order = Order.objects.get()
        customer = load_customer_snapshot(order.customer_id)
        (snapshot,) = customer.orders
        settings.POLICY.require_divisible(snapshot, customer)
        line = order.lines.get(pk=choose(list(get_cancellable_copies(snapshot))))
        copies, now = {line.pk: 1}, timezone.now()
        offer = settings.POLICY.get_item_cancellation_offer(snapshot, customer, copies, now)
        result = cancel_items(order=order, copies=copies, shown=offer, actor=get_customer(order))
        return result.outcome, offer.amount, {line.title: 1}

    def acknowledge_removal(self, row):
        mark_event_done(event=load_request(row), reference="Removed.", actor=self.agent)

    def request_return(self, choose):
        order = Order.objects.get()
        counts = {x: x.quantity - x.returned - x.cancelled for x in order.lines.order_by("id")}
        lines = [line for line, count in counts.items() if count]
        copies = {
            line.pk: choose(range(1, counts[line] + 1))
            for line in choose([*([line] for line in lines), lines])
        }
        actor = get_customer(order)
        return returns.request_return(order=order, copies=copies, note="", actor=actor).outcome

    def report_problem(self, choose):
        """Name any copies of one line, including those that an earlier request has claimed."""
        order = Order.objects.get()
        line = choose(list(order.lines.order_by("id")))
        return report_problem(
            order=order,
            copies={line.pk: choose(range(1, line.quantity + 1))},
            problem=choose(Review.Problem.values),
            remedy=choose(Review.Remedy.values),
            actor=get_customer(order),
        ).outcome

    def get_resolutions(self, row):
        review = load_review(row)
        return get_review_handler(review.kind).get_resolutions(review, decisions.get_terms(review))

    def withdraw_review(self, row):
        review = load_review(row)
        decisions.withdraw_review(review=review, actor=get_customer(review.order))

    def receive_return(self, row):
        review = load_review(row)
        returns.accept_return(review=review, actor=self.agent)
        returns.receive_return(review=review, actor=self.agent)

    def decline_review(self, row):
        decisions.decline_review(review=load_review(row), reason="Declined.", actor=self.agent)

    def get_terms(self, row):
        """Return the amount, the copies by title and the warnings that the agent sees."""
        review = load_review(row)
        terms = decisions.get_terms(review)
        copies = dict(review.books.values_list("line__title", "quantity"))
        return terms.amount, copies, terms.warnings

    def approve_review(self, row, amount, resolution):
        return decisions.approve_review(
            review=load_review(row), amount=amount, resolution=resolution, actor=self.agent
        )

    def report_paid(self, row):
        payments.report_paid(request=load_request(row), reference="", actor=SHOP)

    def report_failed(self, row):
        payments.report_failed(request=load_request(row), reason="", actor=SHOP)

    def retry_refund(self, row):
        refund = Refund.objects.select_related("order").get(pk=row.id)
        payments.retry_refund(refund=refund, attempt=refund.attempt, actor=self.agent)

    def set_account_email(self, email):
        User.objects.filter(customer__orders__isnull=False).update(email=email)

    def get_standing(self):
        return conflicts.get_conflict_state(Order.objects.get())

    def get_payment_ids(self, refund):
        return set(refund.events.values_list("payment_id", flat=True))

    def get_returned_titles(self, refund):
        if refund.copies:
            return [line.title for line in refund.order.lines.filter(pk__in=dict(refund.copies))]
        if refund.kind not in ("return", "problem"):
            return []
        return list(refund.review.books.values_list("line__title", flat=True))

    def resolve_conflicts(self, standing, resolution):
        conflicts.resolve_conflicts(
            order=Order.objects.get(),
            resolution=resolution,
            seen=standing.seen,
            note="Checked in the shop.",
            actor=self.agent,
        )


def get_customer(order):
    return Actor("customer", order.customer_id)


def load_review(row):
    return Review.objects.select_related("order").get(pk=row.id)


def load_request(row):
    return ShopEvent.objects.select_related("order").get(pk=row.id)
