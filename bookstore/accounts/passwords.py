"""Password sign-in, for customers and staff."""

from contextlib import suppress
from typing import Any
from unicodedata import normalize

from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.db.models import Q, Value
from django.db.models.functions import Lower
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from bookstore.accounts.magic_link_views import EmailForm
from bookstore.accounts.rate_limits import RateLimitExceeded, enforce_limits, get_client_ip

IDENTIFIER_MAX_LENGTH = 254


def resolve_username(identifier: str) -> str:
    """Return the username of the account that has a password and the e-mail address `identifier`.

    An exact username takes precedence, then the oldest account. With no match, return `identifier`.
    """
    if "@" not in identifier or not identifier.isprintable():
        return identifier
    users = (
        User.objects.alias(address=Lower("email"))
        .filter(Q(username=identifier) | Q(address=Lower(Value(identifier))), is_active=True)
        .exclude(Q(password="") | Q(password__startswith=UNUSABLE_PASSWORD_PREFIX))
    )
    usernames = [username for _id, username in sorted(users.values_list("pk", "username"))]
    return identifier if identifier in usernames or not usernames else usernames[0]


class PasswordForm(AuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": _("That username and password don't match. Please try again."),
    }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        field = self.fields["username"]
        field.help_text = _("Your e-mail address works too.")
        field.widget.attrs |= {"maxlength": IDENTIFIER_MAX_LENGTH, "autofocus": self.is_bound}

    def clean_username(self) -> str:
        return resolve_username(self.cleaned_data["username"])


class SignInView(LoginView):
    form_class = PasswordForm

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        username = request.POST.get("username", "")[:IDENTIFIER_MAX_LENGTH]
        # An account's username and e-mail address share its limits.
        account = resolve_username(normalize("NFKC", username.strip())).casefold()
        client_ip = get_client_ip(request)
        # The first is the strictest, so that one IP address cannot exhaust an account's limit.
        failure_limits = [
            ("sign-in-pair", f"{client_ip} {account}", "5/10m"),
            ("sign-in-address", client_ip, "30/10m"),
            ("sign-in-account", account, "20/10m"),
        ]
        try:
            enforce_limits(*failure_limits, count=False)
            # Failures are counted only after the slow hash, so a burst needs its own limit.
            enforce_limits(("sign-in-burst", account, "20/m"))
        except RateLimitExceeded as error:
            form = PasswordForm(request, initial={"username": username})
            context = self.get_context_data(form=form, problem=error.message)
            return error.apply_to(self.render_to_response(context))

        response = super().post(request, *args, **kwargs)
        if response.status_code != 302:
            with suppress(RateLimitExceeded):
                enforce_limits(*failure_limits)
        return response

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        # An e-mailed link cannot sign in to a staff account, so the admin's page omits it.
        is_admin_page = self.request.path.startswith(reverse("admin:index"))
        email_form = None if is_admin_page else EmailForm()
        return super().get_context_data(email_form=email_form, **kwargs)

    def get_default_redirect_url(self) -> str:
        if self.request.user.is_staff:
            return reverse("admin:index")
        return super().get_default_redirect_url()
