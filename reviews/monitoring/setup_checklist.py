"""The set-up steps, for admin's front page and `bookstore doctor`. None contacts another host."""

from collections.abc import Callable
from dataclasses import dataclass

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import Q, TextChoices
from django.urls import reverse
from django.utils.functional import Promise
from django.utils.translation import gettext_lazy as _

from assistant.models import HelpArticle
from bookstore.integrations.connectors.status import SyncState, get_connector_status
from bookstore.models import Mail, Order, ShopEvent


class State(TextChoices):
    OK = "ok", _("done")
    # Nothing is broken, but something is not set up or not finished.
    TODO = "todo", _("to do")
    FAILED = "FAIL", _("failing")
    SKIPPED = "skip", "skipped"


@dataclass(frozen=True)
class CheckResult:
    state: State
    # One line, which says what to do unless `state` is OK.
    message: str | Promise
    # The URL name of the admin page to act on.
    url_name: str = ""
    # Text for the owner to paste.
    snippet: str = ""


def has_mail_server() -> bool:
    return "smtp" in settings.MAILERS["default"].get("BACKEND", "smtp")


def check_staff() -> CheckResult:
    agents = User.objects.filter(
        Q(groups__name="Support") | Q(is_superuser=True), is_active=True, is_staff=True
    )
    emails = dict(agents.values_list("pk", "email"))
    if not emails:
        message = _("Nobody can sign in to admin. Run: bookstore createsuperuser")
    elif len(emails) < 2 and settings.POLICY.two_approvers:
        message = _(
            "The largest refunds need two approvers. Add a staff user in the group Support, "
            "or set BOOKSTORE_TWO_APPROVERS=false."
        )
    elif not (settings.SUPPORT_EMAIL or any(emails.values())):
        message = _("No agent has an e-mail address. Add one, or set BOOKSTORE_SUPPORT_EMAIL.")
    else:
        message = _("Accounts that can answer and approve: %(count)s.")
        return CheckResult(State.OK, message % {"count": len(emails)}, "admin:auth_user_changelist")
    return CheckResult(State.TODO, message, "admin:auth_user_changelist")


def check_mail() -> CheckResult:
    if not has_mail_server():
        # A site on https has real customers, who cannot sign in without mail.
        state = State.FAILED if settings.SITE_URL.startswith("https:") else State.TODO
        return CheckResult(state, _("No mail is sent, not even sign-in links. Set EMAIL_URL."))
    # A bounce is final, and so does not count: it concerns one address and not the server.
    retried_mail = Mail.objects.filter(status=Mail.Status.WAITING).exclude(error="")
    if error := retried_mail.values_list("error", flat=True).first():
        message = _("Sending fails with %(error)s. Check EMAIL_URL.") % {"error": error}
        return CheckResult(State.FAILED, message, "admin:bookstore_mail_changelist")
    message = _("Mail is sent from %(address)s.") % {"address": settings.DEFAULT_FROM_EMAIL}
    return CheckResult(State.OK, message, "admin:bookstore_mail_changelist")


def check_shop() -> CheckResult:
    if settings.CONNECTOR:
        return _check_connector_status()
    if ShopEvent.objects.filter(status=ShopEvent.Status.STUCK).exists():
        message = _("The shop does not accept webhooks. Check BOOKSTORE_WEBHOOK_URL, then resend.")
        return CheckResult(State.FAILED, message, "admin:bookstore_shopevent_changelist")
    if Order.objects.exists():
        message = _("Orders come from files or the shop API. No connector is set up.")
        return CheckResult(State.OK, message, "admin:bookstore_orderimport_changelist")
    message = _("There are no orders. Connect Shopify or WooCommerce, or import an order file.")
    return CheckResult(State.TODO, message, "admin:bookstore_shopconnection_changelist")


def _check_connector_status() -> CheckResult:
    status = get_connector_status()
    states = {SyncState.SYNCED: State.OK, SyncState.FIRST_SYNC: State.TODO}
    message = status.message
    if status.state == SyncState.SYNCED and not status.is_writing_enabled:
        message += f" {_('Writing is off, so staff make each change from the to-do list.')}"
    state = states.get(status.state, State.FAILED)
    return CheckResult(state, message, "admin:bookstore_shopconnection_changelist")


def check_help() -> CheckResult:
    url_name = "admin:assistant_helparticle_changelist"
    if count := HelpArticle.objects.filter(published=True).count():
        message = _("Published articles: %(count)s.")
        return CheckResult(State.OK, message % {"count": count}, url_name)
    message = _("No article is published. Add or upload your delivery and return terms.")
    return CheckResult(State.TODO, message, url_name)


def check_widget() -> CheckResult:
    sign_in = ' data-sign-in-url="/apps/support"' if settings.CONNECTOR == "shopify" else ""
    tag = f'<script src="{settings.SITE_URL}{reverse("widget_script")}"{sign_in} async></script>'
    origins = settings.WIDGET_ORIGINS
    if not origins:
        message = _("Set BOOKSTORE_WIDGET_ORIGINS to your shop's address, then add the script tag.")
        return CheckResult(State.TODO, message, snippet=tag)
    is_https_shop = any(origin.startswith("https:") for origin in origins)
    if is_https_shop and not settings.SITE_URL.startswith("https:"):
        message = _("Customers of an https shop cannot load it until BOOKSTORE_URL is https too.")
        return CheckResult(State.TODO, message, snippet=tag)
    message = _("Allowed on %(origins)s. Each page needs this tag:")
    return CheckResult(State.OK, message % {"origins": ", ".join(origins)}, snippet=tag)


STEPS: list[tuple[str | Promise, Callable[[], CheckResult]]] = [
    (_("Staff"), check_staff),
    (_("Outgoing mail"), check_mail),
    (_("Your shop"), check_shop),
    (_("Help articles"), check_help),
    (_("Widget"), check_widget),
]
