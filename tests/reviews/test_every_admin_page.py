"""Every URL and action of admin, as each role. A new page fails here until it is listed."""

from contextlib import contextmanager

import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import Group, User
from django.contrib.contenttypes.models import ContentType
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, reverse

from assistant.models import Card, HelpArticle, SavedReply
from assistant.turns.hand_over import request_hand_over
from assistant.turns.send import start_conversation
from audit.models import AuditEntry
from audit.writer import Actor
from bookstore.models import Conflict, Mail, Order, OrderImport, Refund, Review
from bookstore.orders.services import returns
from bookstore.orders.services.conflicts import get_conflict_state
from bookstore.orders.services.payments import report_failed
from tests.support.actions import as_staff, cancel_via_card, click_card, create_card, get_order

OUTSIDERS = {"visitor", "customer"}
ADMIN = {"admin"}
SUPPORT, AUDITOR, OPERATOR = ({role, "admin"} for role in ("support", "auditor", "operator"))
STAFF = SUPPORT | AUDITOR | OPERATOR | {"no group"}
NOBODY = set()

# Each URL's name: who may open it, and the row that it is about.
PAGES = {
    "index": (STAFF, None),
    "jsi18n": (STAFF, None),
    "password_change": (STAFF, None),
    "password_change_done": (STAFF, None),
    "autocomplete": (NOBODY, None),
    "bookstore_review_changelist": (SUPPORT | AUDITOR, None),
    "bookstore_review_change": (SUPPORT | AUDITOR, "review"),
    "bookstore_review_next": (SUPPORT, None),
    "bookstore_review_start_cancellation": (SUPPORT, "processing"),
    "bookstore_review_start_item_cancellation": (SUPPORT, "processing"),
    "bookstore_review_start_return": (SUPPORT, "delivered"),
    "bookstore_review_start_late_return": (SUPPORT, "delivered"),
    "bookstore_review_start_problem": (SUPPORT, "delivered"),
    "bookstore_review_photo": (SUPPORT, "photo"),
    "bookstore_order_changelist": (SUPPORT | AUDITOR, None),
    "bookstore_order_change": (SUPPORT | AUDITOR, "processing"),
    "bookstore_refund_changelist": (SUPPORT | AUDITOR, None),
    "bookstore_refund_change": (SUPPORT | AUDITOR, "failed"),
    "bookstore_customer_changelist": (SUPPORT, None),
    "bookstore_customer_change": (SUPPORT, "customer"),
    "bookstore_mail_changelist": (SUPPORT, None),
    "bookstore_product_changelist": (SUPPORT, None),
    "assistant_conversation_changelist": (SUPPORT, None),
    "assistant_conversation_change": (SUPPORT, "chat"),
    "assistant_conversation_news": (SUPPORT, "chat"),
    "assistant_conversation_counts": (SUPPORT, None),
    "assistant_savedreply_changelist": (SUPPORT, None),
    "assistant_savedreply_add": (SUPPORT, None),
    "assistant_savedreply_change": (SUPPORT, "saved reply"),
    "assistant_savedreply_history": (SUPPORT, "saved reply"),
    "assistant_savedreply_delete": (SUPPORT, "saved reply"),
    "bookstore_todo_changelist": (SUPPORT, None),
    "bookstore_todo_change": (SUPPORT, "stop"),
    "bookstore_shopconnection_changelist": (SUPPORT | OPERATOR, None),
    "bookstore_todo_csv": (SUPPORT, None),
    "bookstore_shopevent_changelist": (SUPPORT | AUDITOR, None),
    "bookstore_shopevent_change": (SUPPORT | AUDITOR, "webhook"),
    "bookstore_conflict_changelist": (SUPPORT | AUDITOR, None),
    "bookstore_conflict_change": (SUPPORT | AUDITOR, "conflict"),
    "bookstore_failedrefund_changelist": (SUPPORT, None),
    "bookstore_failedrefund_change": (SUPPORT, "failed"),
    "bookstore_orderimport_changelist": (ADMIN, None),
    "bookstore_orderimport_change": (ADMIN, "import"),
    "bookstore_orderimport_add": (ADMIN, None),
    "audit_auditentry_changelist": (AUDITOR, None),
    "audit_auditentry_export": (AUDITOR, None),
    "audit_auditentry_change": (AUDITOR, "entry"),
    "audit_seal_changelist": (AUDITOR, None),
    "reviews_refundtrace_change": (AUDITOR, "failed"),
    "reviews_day_changelist": (AUDITOR | OPERATOR, None),
    "assistant_switch_changelist": (AUDITOR | OPERATOR, None),
    "assistant_helparticle_changelist": (OPERATOR, None),
    "assistant_helparticle_add": (OPERATOR, None),
    "assistant_helparticle_upload": (OPERATOR, None),
    "assistant_helparticle_change": (OPERATOR, "article"),
    "assistant_helparticle_history": (OPERATOR, "article"),
    "assistant_helparticle_delete": (OPERATOR, "article"),
    "auth_group_changelist": (ADMIN, None),
    "auth_group_add": (ADMIN, None),
    "auth_group_change": (ADMIN, "group"),
    "auth_group_history": (ADMIN, "group"),
    "auth_group_delete": (ADMIN, "group"),
    "auth_user_changelist": (ADMIN, None),
    "auth_user_add": (ADMIN, None),
    "auth_user_change": (ADMIN, "customer"),
    "auth_user_history": (ADMIN, "customer"),
    "auth_user_password_change": (ADMIN, "customer"),
    "auth_user_delete": (NOBODY, "customer"),
}
# Django's own, which show no record. The last two have a test of their own below.
BUILT_IN_PAGES = {"login", "logout", "app_list", "view_on_site"}
# Each action in a list's menu.
LIST_ACTIONS = {
    ("bookstore_mail", "retry"),
    ("assistant_helparticle", "delete_selected"),
    ("auth_group", "delete_selected"),
}


def list_post_actions(rows):
    """Who may do it, the URL's name, its row, and what is posted."""
    decide, chat = "bookstore_review_change", "assistant_conversation_change"
    copies = {f"copies_{rows['delivered'].lines.get().pk}": 1, "amount": 100}
    resolution = {"resolution": "pay", "seen": get_conflict_state(rows["conflict"].order).seen}
    password = {"password1": "correct horse 9", "password2": "correct horse 9"}
    article = {"title": "T", "slug": "t", "language": "en", "body": "B"}

    def build_list_action(action, row):
        return {"action": action, "_selected_action": rows[row].pk, "post": "yes"}

    return [
        (SUPPORT, decide, "review", {"step": "approve", "amount": 1450}),
        (SUPPORT, decide, "review", {"step": "decline", "reason": "No."}),
        (SUPPORT, decide, "review", {"step": "withdraw"}),
        (SUPPORT, decide, "review", {"step": "claim"}),
        (SUPPORT, decide, "review", {"step": "unclaim"}),
        (SUPPORT, decide, "return", {"step": "accept"}),
        (SUPPORT, decide, "accepted return", {"step": "receive"}),
        (SUPPORT, "bookstore_review_start_cancellation", "processing", {"amount": 100}),
        (SUPPORT, "bookstore_review_start_return", "delivered", copies),
        (SUPPORT, chat, "chat", {"step": "answer", "text": "Hello"}),
        (SUPPORT, chat, "chat", {"step": "hand_back"}),
        (SUPPORT, "assistant_savedreply_add", None, {"title": "T", "text": "B"}),
        (SUPPORT, "assistant_savedreply_change", "saved reply", {"title": "T", "text": "B"}),
        (SUPPORT, "assistant_savedreply_delete", "saved reply", {"post": "yes"}),
        (SUPPORT, "bookstore_mail_changelist", None, build_list_action("retry", "mail")),
        (SUPPORT, "bookstore_todo_change", "stop", {"step": "done", "reference": "R"}),
        (SUPPORT, "bookstore_todo_change", "stop", {"step": "shipped"}),
        (SUPPORT, "bookstore_todo_change", "pay", {"step": "paid", "reference": "R"}),
        (SUPPORT, "bookstore_todo_change", "pay", {"step": "failed", "reference": "R"}),
        (SUPPORT, "bookstore_shopevent_change", "webhook", {"step": "resend"}),
        (SUPPORT, "bookstore_failedrefund_change", "failed", {"attempt": rows["failed"].attempt}),
        (SUPPORT, "bookstore_conflict_change", "conflict", {**resolution, "note": "Checked."}),
        (OPERATOR, "assistant_switch_changelist", None, {"name": "search_help", "on": "0"}),
        (OPERATOR, "assistant_helparticle_add", None, article),
        (OPERATOR, "assistant_helparticle_change", "article", article),
        (OPERATOR, "assistant_helparticle_delete", "article", {"post": "yes"}),
        (
            OPERATOR,
            "assistant_helparticle_changelist",
            None,
            build_list_action("delete_selected", "article"),
        ),
        (ADMIN, "bookstore_orderimport_change", "import", {"import": ""}),
        (ADMIN, "auth_group_add", None, {"name": "Mine"}),
        (ADMIN, "auth_group_change", "group", {"name": "Mine"}),
        (ADMIN, "auth_group_delete", "group", {"post": "yes"}),
        (ADMIN, "auth_group_changelist", None, build_list_action("delete_selected", "group")),
        (ADMIN, "auth_user_add", None, {"username": "new", **password}),
        (ADMIN, "auth_user_password_change", "customer", password),
    ]


@pytest.fixture
def rows(ada, grace, support2, make_order):
    """One row for each page to be about."""

    def create_cancelled_order(customer):
        cancel_via_card(customer, order := make_order(customer))
        return order

    def create_return():
        order = make_order(ada, status="delivered")
        click_card(ada, create_card(ada, order, "return"), copies={order.lines.get().pk: 1})
        return order.reviews.get()

    cancel_via_card(ada, 1045)
    returns.accept_return(review=(accepted_return := create_return()), actor=as_staff(support2))
    to_do, failed, disputed = (
        create_cancelled_order(ada),
        create_cancelled_order(ada),
        create_cancelled_order(grace),
    )
    report_failed(
        request=failed.events.get(kind="refund.due"), reason="R", actor=as_staff(support2)
    )
    disputed.refunds.update(status="held")
    disputed.events.update(status="dropped")
    webhook = create_cancelled_order(grace).events.get(kind="order.cancelled")
    webhook.channel, webhook.status = "webhook", "stuck"
    webhook.save()
    chat = start_conversation(ada.pk)
    request_hand_over(conversation=chat, actor=Actor("customer", ada.pk))
    return {
        "review": get_order(1045).reviews.get(),
        "return": create_return(),
        "accepted return": accepted_return,
        "photo": accepted_return.photos.create(data=b"jpeg"),
        "processing": make_order(grace),
        "delivered": make_order(grace, status="delivered"),
        "customer": ada,
        "chat": chat,
        "saved reply": SavedReply.objects.create(title="Delay", text="Sorry."),
        "mail": Mail.objects.first(),
        "stop": to_do.events.get(kind="order.cancelled"),
        "pay": to_do.events.get(kind="refund.due"),
        "webhook": webhook,
        "failed": failed.refunds.get(),
        "conflict": Conflict.objects.create(order=disputed, kind="payment_changed"),
        "import": OrderImport.objects.create(name="a.csv", status="failed", upload=b"x"),
        "entry": AuditEntry.objects.first(),
        "article": HelpArticle.objects.create(slug="a", language="en", title="A", body="B"),
        "group": Group.objects.get(name="Operators"),
    }


@pytest.fixture(params=sorted(OUTSIDERS | STAFF))
def role(request):
    return request.param


@pytest.fixture
def client(role, users, client_of):
    if role == "visitor":
        return Client()
    user = users.get("grace" if role == "customer" else role)
    user = user or User.objects.create_user(role, is_staff=True)
    if role == "operator":
        user.groups.add(Group.objects.get(name="Operators"))
    return client_of(user)


def get_admin_url(name, row, rows):
    return reverse(f"admin:{name}", args=[rows[row].pk] if row else [])


def is_denied(response):
    return response.status_code == 403 or "/login/" in response.get("Location", "")


def dump_models(*models):
    return {model: list(model.objects.order_by("pk").values()) for model in models}


def dump_database():
    labels = ("audit", "bookstore", "assistant", "auth")
    models = [model for label in labels for model in apps.get_app_config(label).get_models()]
    return dump_models(*(model for model in models if not model._meta.proxy))


@contextmanager
def roll_back():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def iterate_url_names(patterns):
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            yield from iterate_url_names(pattern.url_patterns)
        # Those without a name only redirect to one that has.
        elif pattern.name:
            yield pattern.name


def test_every_url_and_list_action_is_in_the_tables(rf, users):
    request = rf.get("/")
    request.user = users["admin"]
    list_actions = {
        (f"{page.opts.app_label}_{page.opts.model_name}", action)
        for page in admin.site._registry.values()
        for action in page.get_actions(request)
    }

    assert set(iterate_url_names(admin.site.get_urls())) == set(PAGES) | BUILT_IN_PAGES
    assert list_actions == LIST_ACTIONS


def test_each_page_opens_only_for_its_roles(role, client, rows):
    failures = {}
    for name, (allowed, row) in PAGES.items():
        response = client.get(get_admin_url(name, row, rows))
        opened = response.status_code in (200, 302) and not is_denied(response)
        if not (opened if role in allowed else is_denied(response)):
            failures[name] = response.status_code
        if response.streaming:
            response.getvalue()

    assert failures == {}


def test_each_action_works_only_for_its_roles(role, client, rows):
    OrderImport.objects.update(status="checked")
    before, failures = dump_database(), []
    refusals = AuditEntry.objects.exclude(decision="allowed")

    for allowed, name, row, posted in list_post_actions(rows):
        if role not in allowed:
            client.post(get_admin_url(name, row, rows), posted)
            continue
        with roll_back():
            client.post(get_admin_url(name, row, rows), posted)
            if refusals.exists() or dump_database() == before:
                failures.append((name, posted))

    assert failures == []
    assert dump_database() == before


def test_only_auditors_run_a_verification(role, client):
    """Apart from the other actions, because it needs a transaction of its own."""
    client.post(reverse("admin:audit_seal_changelist"), {"checkpoint": ""})

    assert AuditEntry.objects.exists() == (role in AUDITOR)


@pytest.mark.parametrize("role", ["admin"])
def test_no_form_edits_an_order_a_refund_a_card_or_an_entry(client, rows):
    records = (Order, Refund, Review, Card)
    before, entries = dump_models(*records), dump_models(AuditEntry)[AuditEntry]
    edit = {"status": "paid", "amount": 1, "paid": 1, "tool": "x", "_save": "Save"}
    delete = {"action": "delete_selected", "select_across": 1, "post": "yes"}

    for name, (_allowed, row) in PAGES.items():
        if not name.startswith(("auth_", "assistant_helparticle")):
            client.post(get_admin_url(name, row, rows), edit)
            client.post(get_admin_url(name, row, rows), delete | {"_selected_action": 1})

    assert dump_models(*records) == before
    assert dump_models(AuditEntry)[AuditEntry][: len(entries)] == entries


@pytest.mark.parametrize("role", ["visitor", "customer", "no group"])
def test_built_in_pages_require_permissions(client, rows):
    orders = ContentType.objects.get_for_model(Order)
    for url in (
        reverse("admin:app_list", args=["bookstore"]),
        reverse("admin:view_on_site", args=[orders.pk, rows["processing"].pk]),
    ):
        response = client.get(url)
        assert is_denied(response) or response.status_code == 404
