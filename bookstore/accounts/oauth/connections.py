"""Lists, audits and revokes a customer's connections to OAuth applications."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe
from oauth2_provider import models as oauth
from oauth2_provider.models import AccessToken, Application, Grant, RefreshToken

from audit.codes import AuditAction
from audit.writer import Actor, Entry
from bookstore.accounts.bearers import MCP, PROPOSE, READ
from bookstore.core.errors import audit_change
from bookstore.core.locks import lock_customer

SCOPE_LABELS = {
    READ: _("See your orders, their tracking and your refunds"),
    PROPOSE: _("Prepare cancellations, returns and other requests for you to confirm"),
}
UNUSED_APP_RETENTION = timedelta(days=90)


@dataclass
class Connection:
    id: int
    # Chosen by the app, and unverified.
    name: str
    # Empty for an app on the customer's own device.
    host: str
    scopes: set[str]
    # When its latest token was issued. An app in use renews its token hourly.
    active_at: datetime

    @property
    def scope_labels(self) -> list[str]:
        return [str(label) for scope, label in SCOPE_LABELS.items() if scope in self.scopes]


def get_redirect_host(redirect_uri: str) -> str:
    """Return the host, which an app cannot forge. Empty for an app on the customer's device."""
    parts = urlsplit(redirect_uri)
    return (parts.hostname or "") if parts.scheme == "https" else ""


def list_connections(customer_id: int) -> list[Connection]:
    # An expired access token is retained while its refresh token is valid.
    expiry_cutoff = timezone.now() - oauth.refresh_token_expire_timedelta()
    tokens = AccessToken.objects.filter(user_id=customer_id, expires__gt=expiry_cutoff)
    connections: dict[int, Connection] = {}
    for token in tokens.select_related("application").order_by("-created"):
        app = token.application
        hosts = ", ".join(sorted({*map(get_redirect_host, app.redirect_uris.split())} - {""}))
        connection = Connection(app.pk, app.name, hosts, set(), token.created)
        connections.setdefault(app.pk, connection).scopes.update(token.scope.split())
    return list(connections.values())


@contextmanager
def record_consent(customer_id: int, app: Application, scopes: list[str]) -> Iterator[None]:
    """Audit the block's grant of `scopes`, and revoke an earlier connection that has more."""
    with _audit_connection_change(customer_id, AuditAction.CONNECT_APP, app.pk) as entry:
        entry.arguments["scopes"] = scopes
        if _get_granted_scopes(customer_id, app.pk) - set(scopes):
            _delete_credentials(customer_id, app.pk)
            entry.arguments["revoked_earlier_tokens"] = True
        app.save(update_fields=["updated"])
        yield


def revoke_connection(*, customer_id: int, app_id: int) -> None:
    with _audit_connection_change(customer_id, AuditAction.DISCONNECT_APP, app_id):
        _delete_credentials(customer_id, app_id)


def delete_unused_apps() -> None:
    oauth.clear_expired()
    stale = Application.objects.filter(updated__lt=timezone.now() - UNUSED_APP_RETENTION)
    stale.filter(accesstoken=None, grant=None).delete()


def _get_granted_scopes(customer_id: int, app_id: int) -> set[str]:
    """A refresh token has the scopes of its access token, even of an expired one."""
    owner = {"user_id": customer_id, "application_id": app_id}
    credentials = [*Grant.objects.filter(**owner), *AccessToken.objects.filter(**owner)]
    return {scope for credential in credentials for scope in credential.scope.split()}


def _delete_credentials(customer_id: int, app_id: int) -> None:
    for model in (Grant, RefreshToken, AccessToken):
        model.objects.filter(user_id=customer_id, application_id=app_id).delete()


@contextmanager
def _audit_connection_change(customer_id: int, action: str, app_id: int) -> Iterator[Entry]:
    entry = Entry(Actor("customer", customer_id), action, {"app": app_id}, customer_id=customer_id)
    with audit_change(entry):
        # The token endpoint takes this lock too, so a refresh cannot race a revocation.
        lock_customer(customer_id)
        yield entry


@require_safe
@never_cache
@login_required
def show_connected_apps(request: HttpRequest) -> HttpResponse:
    assert request.user.pk is not None
    context = {"apps": list_connections(request.user.pk), "address": settings.SITE_URL + MCP}
    return render(request, "oauth/connected_apps.html", context)


@require_POST
@login_required(redirect_field_name=None)
def disconnect_app(request: HttpRequest, app_id: int) -> HttpResponse:
    assert request.user.pk is not None
    # A repeated request finds the connection already revoked.
    if any(app.id == app_id for app in list_connections(request.user.pk)):
        revoke_connection(customer_id=request.user.pk, app_id=app_id)
        messages.success(request, _("The app is disconnected, and can no longer see your orders."))
    return redirect("connected_apps")
