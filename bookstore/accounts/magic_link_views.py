"""Views that request and open a magic link. No response reveals if an email is registered."""

from contextlib import suppress
from typing import Any

from django import forms
from django.conf import settings
from django.contrib.auth import login
from django.contrib.auth.models import User
from django.contrib.auth.views import RedirectURLMixin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.decorators import method_decorator
from django.utils.translation import gettext_lazy as _
from django.views import View
from django.views.decorators.cache import never_cache

from bookstore.accounts.customers import find_customer_by_email
from bookstore.accounts.guests import create_link_nonce
from bookstore.accounts.magic_links import (
    LINK_SECONDS,
    consume_link,
    is_link_consumed,
    is_link_expired,
    parse_link,
)
from bookstore.accounts.rate_limits import RateLimitExceeded, enforce_limits, get_client_ip
from bookstore.core.task_queue import enqueue_task

NEXT_MAX_LENGTH = 2000
SEND_LINK = "bookstore.accounts.tasks.send_sign_in_link"
SEND_CODE = "bookstore.accounts.tasks.send_sign_in_code"


class EmailForm(forms.Form):
    email = forms.EmailField(
        label=_("E-mail address"),
        max_length=254,
        widget=forms.EmailInput(attrs={"autocomplete": "email"}),
    )


def get_email_limit_key(email: str) -> str:
    """Return one key for all spellings of an address. PostgreSQL lowercases "İ" to "i"."""
    return email.replace("İ", "i").casefold()


def sign_in_customer(request: HttpRequest, user: User) -> None:
    login(request, user, "bookstore.accounts.customers.LinkBackend")


@method_decorator(never_cache, "dispatch")
class LinkView(RedirectURLMixin, View):
    next_page = settings.LOGIN_REDIRECT_URL
    template_directory = "registration"

    def get_redirect_url(self, request: HttpRequest | None = None) -> str:
        url = super().get_redirect_url(request)
        return url if len(url) <= NEXT_MAX_LENGTH and url.isprintable() else ""

    def render_page(self, name: str, status: int = 200, **context: Any) -> HttpResponse:
        context = {"next": self.get_redirect_url(), "email_form": EmailForm(), **context}
        if "HX-Request" not in self.request.headers:
            template = f"{self.template_directory}/{name}.html"
            return render(self.request, template, context, status=status)
        # The form in a guest's chat shows the result in place.
        response = render(self.request, "chat/sign_in_form.html#form", context, status=status)
        response["HX-Reswap"] = "outerHTML"
        return response


class RequestLinkView(LinkView):
    task_name = SEND_LINK

    def get(self, request: HttpRequest) -> HttpResponse:
        return self.render_page("ask_for_link")

    def post(self, request: HttpRequest) -> HttpResponse:
        form = EmailForm(request.POST)
        if not form.is_valid():
            return self.render_page("ask_for_link", 400, email_form=form)
        email = form.cleaned_data["email"]
        try:
            enforce_limits(
                ("link-mail-address", get_client_ip(request), "20/h"),
                ("link-mail-account", get_email_limit_key(email), "3/15m"),
            )
        except RateLimitExceeded as error:
            response = self.render_page("ask_for_link", email_form=form, problem=error.message)
            return error.apply_to(response)
        # A worker does the lookup, so the response time is the same for an unknown email.
        nonce = create_link_nonce(request)
        enqueue_task(self.task_name, email, self.get_redirect_url(), nonce)
        return self.respond_sent(email, nonce)

    def respond_sent(self, email: str, nonce: str) -> HttpResponse:
        return self.render_page("link_sent", email=email, minutes=LINK_SECONDS // 60)


class OpenLinkView(LinkView):
    def get(self, request: HttpRequest) -> HttpResponse:
        """Do not consume the link: mail scanners and link previews also send GET requests."""
        if (link := parse_link(request.GET)) is None:
            return self.render_refusal()
        if request.user.is_authenticated and find_customer_by_email(link.email) == request.user:
            return redirect(self.get_success_url())
        if is_link_consumed(link):
            return self.render_refusal(is_used=True)
        return self.render_page("open_link", email=link.email)

    def post(self, request: HttpRequest) -> HttpResponse:
        link = parse_link(request.GET)
        # Only failures count, because many customers may share an IP address.
        failure_limit = "link-address", get_client_ip(request), "30/10m"
        try:
            enforce_limits(failure_limit, count=False)
        except RateLimitExceeded as error:
            # A signature cannot be guessed, so links stay usable while the limiter is down.
            if error.seconds:
                return error.apply_to(self.render_page("link_refused", problem=error.message))
        # Read first, because a link for an unknown address is consumed too.
        is_used = link is not None and is_link_consumed(link)
        if link is None or (user := consume_link(link)) is None:
            with suppress(RateLimitExceeded):
                enforce_limits(failure_limit)
            return self.render_refusal(is_used=is_used)
        sign_in_customer(request, user)
        return redirect(self.get_success_url())

    def render_refusal(self, *, is_used: bool = False) -> HttpResponse:
        is_expired = is_link_expired(self.request.GET)
        return self.render_page("link_refused", 403, is_used=is_used, is_expired=is_expired)
