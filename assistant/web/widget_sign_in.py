"""Signing in inside the widget's iframe: by an e-mailed code, or by the storefront's link.

An e-mailed link opens outside the iframe, and signs in only the browser that opens it. Nothing
passes from that browser to the iframe, whose visitor may have typed another person's address.
"""

import time
from typing import Any, TypedDict

from django import forms
from django.conf import settings
from django.contrib.auth import logout
from django.core import signing
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.utils.crypto import constant_time_compare
from django.utils.decorators import method_decorator
from django.utils.translation import gettext_lazy as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from assistant.web.widget_middleware import is_framed
from bookstore.accounts.customers import find_customer_by_email
from bookstore.accounts.magic_link_views import (
    SEND_CODE,
    LinkView,
    RequestLinkView,
    get_email_limit_key,
    sign_in_customer,
)
from bookstore.accounts.magic_links import (
    CODE_DIGITS,
    LINK_SECONDS,
    MagicLink,
    compute_code,
    consume_link,
    parse_link,
)
from bookstore.accounts.rate_limits import RateLimitExceeded, enforce_limits

CODE_REQUEST_COOKIE = "widget_code_request"
# Set in a session that the storefront's link began.
STOREFRONT_SESSION_KEY = "is_storefront_session"


class CodeRequest(TypedDict):
    email: str
    nonce: str
    next: str


def read_code_request(request: HttpRequest) -> CodeRequest | None:
    """Return this browser's unexpired request for a code, from its signed cookie."""
    cookie = request.COOKIES.get(CODE_REQUEST_COOKIE, "")
    try:
        return signing.loads(cookie, salt=CODE_REQUEST_COOKIE, max_age=LINK_SECONDS)  # type: ignore[no-any-return]
    except signing.BadSignature:
        return None


class CodeForm(forms.Form):
    code = forms.RegexField(
        rf"^\s*(?:[0-9]\s*){{{CODE_DIGITS}}}$",
        label=_("Code"),
        error_messages={"invalid": _("Enter only the digits of the code in the e-mail.")},
        widget=forms.TextInput(attrs={"autocomplete": "one-time-code", "inputmode": "numeric"}),
    )

    def clean_code(self) -> str:
        return "".join(self.cleaned_data["code"].split())


class WidgetView(LinkView):
    template_directory = "widget"


class RequestCodeView(WidgetView, RequestLinkView):
    task_name = SEND_CODE

    def get(self, request: HttpRequest) -> HttpResponse:
        if request.user.is_authenticated:
            return redirect(self.get_success_url())
        return super().get(request)

    def respond_sent(self, email: str, nonce: str) -> HttpResponse:
        code_request = CodeRequest(email=email, nonce=nonce, next=self.get_success_url())
        response = redirect("widget_code")
        response.set_cookie(
            CODE_REQUEST_COOKIE,
            signing.dumps(code_request, salt=CODE_REQUEST_COOKIE),
            LINK_SECONDS,
            secure=settings.SESSION_COOKIE_SECURE,
            httponly=True,
            samesite="Lax",
        )
        return response


@method_decorator(never_cache, "dispatch")
class EnterCodeView(WidgetView):
    code_request: CodeRequest

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if (code_request := read_code_request(request)) is None:
            return self.render_page("ask_for_link", problem=_("The code has expired."))
        self.code_request = code_request
        return super().dispatch(request, *args, **kwargs)

    def get(self, request: HttpRequest) -> HttpResponse:
        return self.redirect_signed_in() if request.user.is_authenticated else self.render_form()

    def post(self, request: HttpRequest) -> HttpResponse:
        email, nonce = self.code_request["email"], self.code_request["nonce"]
        form = CodeForm(request.POST)
        if not form.is_valid():
            return self.render_form(form, 400)
        try:
            # Counted before the comparison, so that concurrent guesses cannot exceed the limits.
            enforce_limits(
                ("code-request", nonce, "5/15m"),
                ("code-account", get_email_limit_key(email), "20/d"),
            )
        except RateLimitExceeded as error:
            return error.apply_to(self.render_form(problem=error.message))
        link = MagicLink(email, int(time.time()) + LINK_SECONDS, f"code.{nonce}", "code")
        is_correct = constant_time_compare(form.cleaned_data["code"], compute_code(nonce))
        if not is_correct or (user := consume_link(link)) is None:
            form.add_error("code", _("That code is not right. Use the one in the latest e-mail."))
            return self.render_form(form, 403)
        sign_in_customer(request, user)
        return self.redirect_signed_in()

    def render_form(
        self, form: CodeForm | None = None, status: int = 200, **context: Any
    ) -> HttpResponse:
        context |= {"email": self.code_request["email"], "next": self.code_request["next"]}
        context |= {"form": form or CodeForm(), "minutes": LINK_SECONDS // 60}
        return self.render_page("enter_code", status, **context)

    def redirect_signed_in(self) -> HttpResponse:
        response = redirect(self.code_request["next"])
        response.delete_cookie(CODE_REQUEST_COOKIE)
        return response


class StorefrontLinkView(WidgetView):
    """Signs in without a click. The POST proves that a listed origin framed the page."""

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        link = parse_link(request.GET)
        if not is_framed(request) or link is None or link.signed_by == "mail":
            return end_storefront_session(request)
        self.link = link
        return super().dispatch(request, *args, **kwargs)

    def get(self, request: HttpRequest) -> HttpResponse:
        if (
            request.user.is_authenticated
            and find_customer_by_email(self.link.email) == request.user
        ):
            return redirect("widget_resume")
        return render(request, "widget/open_link.html")

    def post(self, request: HttpRequest) -> HttpResponse:
        if (user := consume_link(self.link)) is None:
            return end_storefront_session(request)
        sign_in_customer(request, user)
        request.session[STOREFRONT_SESSION_KEY] = True
        return redirect("home")


@never_cache
def end_storefront_session(request: HttpRequest) -> HttpResponse:
    """The storefront knows no customer of ours, so a session that it began ends."""
    if is_framed(request) and request.session.get(STOREFRONT_SESSION_KEY):
        logout(request)
    return redirect("widget_resume")


@require_safe
@never_cache
def resume_widget(request: HttpRequest) -> HttpResponse:
    """Continue after the visitor has moved to another page of the shop."""
    return redirect("widget_code" if read_code_request(request) else "home")
