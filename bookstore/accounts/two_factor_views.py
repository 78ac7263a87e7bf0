"""The steps after a staff password: enter a code, or enrol a device and save the recovery codes."""

from base64 import b32encode
from textwrap import wrap
from typing import Any

import segno
from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.contrib.auth.views import RedirectURLMixin, redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.utils.decorators import method_decorator
from django.utils.translation import gettext_lazy as _
from django.views import View
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django_otp.plugins.otp_totp.models import TOTPDevice, default_key

from bookstore.accounts import two_factor
from bookstore.accounts import two_factor_sessions as sessions
from bookstore.accounts.rate_limits import RateLimitExceeded

WRONG_CODE = _("That code is wrong, or was already used. Please try again.")


class CodeForm(forms.Form):
    code = forms.CharField(
        label=_("Code"),
        max_length=40,
        widget=forms.TextInput({"autocomplete": "one-time-code", "autocapitalize": "none"}),
    )


@method_decorator([never_cache, sensitive_post_parameters()], "dispatch")
class StepView(RedirectURLMixin, View):
    next_page = "admin:index"
    template_name: str
    account: User
    device: TOTPDevice | None
    is_verified: bool

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if (account := sessions.get_staff_account(request)) is None:
            if request.user.is_authenticated:
                raise PermissionDenied
            return self.redirect_to_step("login")
        self.account, self.device = account, two_factor.find_device(account)
        self.is_verified = bool(self.device and sessions.is_verified_by(request, self.device))
        return self.find_redirect() or super().dispatch(request, *args, **kwargs)

    def find_redirect(self) -> HttpResponse | None:
        """Return a redirect if the session is not at this step."""
        raise NotImplementedError

    def redirect_to_step(self, name: str) -> HttpResponse:
        return redirect_to_login(self.get_success_url(), name)

    def require_recent_sign_in(self, next_url: str) -> HttpResponse | None:
        if sessions.has_recent_sign_in(self.request, self.device):
            return None
        messages.info(self.request, _("Please sign in again to continue."))
        return redirect_to_login(next_url)

    def render_page(self, status: int = 200, **context: Any) -> HttpResponse:
        context |= {"next": self.get_success_url(), "account": self.account}
        return render(self.request, self.template_name, context, status=status)


class VerificationView(StepView):
    template_name = "two_factor/verify.html"

    def find_redirect(self) -> HttpResponse | None:
        if self.is_verified:
            return redirect(self.get_success_url())
        if self.device is None:
            return self.redirect_to_step("two_factor_setup")
        return self.require_recent_sign_in(self.get_success_url())

    def get(self, request: HttpRequest) -> HttpResponse:
        return self.render_page(form=CodeForm())

    def post(self, request: HttpRequest) -> HttpResponse:
        if not (form := CodeForm(request.POST)).is_valid():
            return self.render_page(400, form=form)
        code = form.cleaned_data["code"]
        try:
            device = two_factor.verify_code(self.account, code)
        except RateLimitExceeded as error:
            return error.apply_to(self.render_page(form=CodeForm(), problem=error.message))
        if device is None:
            return self.render_page(400, form=CodeForm(), problem=WRONG_CODE)
        sessions.mark_session_verified(request, device)
        if two_factor.is_totp_code(code):
            return redirect(self.get_success_url())
        # A recovery code suggests a lost device, so offer to replace it.
        return self.redirect_to_step("two_factor_setup")


class SetupView(StepView):
    template_name = "two_factor/setup.html"

    def find_redirect(self) -> HttpResponse | None:
        if self.device and not self.is_verified:
            return redirect_to_login(self.request.get_full_path(), "two_factor")
        return self.require_recent_sign_in(self.request.get_full_path())

    def get(self, request: HttpRequest) -> HttpResponse:
        return self._render_form(CodeForm())

    def post(self, request: HttpRequest) -> HttpResponse:
        if not (form := CodeForm(request.POST)).is_valid():
            return self._render_form(form, 400)
        device, code = self._build_pending_device(), form.cleaned_data["code"]
        try:
            codes = two_factor.enrol_device(device, code, replace=self.is_verified)
        except two_factor.AlreadyEnrolled:
            return self.redirect_to_step("two_factor")
        if codes is None:
            return self._render_form(CodeForm(), 400, problem=WRONG_CODE)
        sessions.mark_session_verified(request, device)
        del request.session[sessions.PENDING_KEY]
        request.session[sessions.RECOVERY_CODES_KEY] = codes
        return self.redirect_to_step("two_factor_recovery_codes")

    def _build_pending_device(self) -> TOTPDevice:
        # In the session, so that another holder of the password is shown a different key.
        key = self.request.session.setdefault(sessions.PENDING_KEY, default_key())
        return TOTPDevice(user=self.account, name="authenticator app", key=key)

    def _render_form(self, form: CodeForm, status: int = 200, **context: Any) -> HttpResponse:
        device = self._build_pending_device()
        qr_code = segno.make_qr(device.config_url)
        return self.render_page(
            status,
            form=form,
            # Inline, because the content security policy allows no data: URL.
            qr_code=qr_code.svg_inline(omitsize=True, light="white"),
            key=" ".join(wrap(b32encode(device.bin_key).decode(), 4)),
            config_url=device.config_url,
            is_replacing=self.is_verified,
            recovery_code_count=two_factor.count_recovery_codes(self.account),
            **context,
        )


class RecoveryCodesView(StepView):
    """The session holds the codes until the user confirms, so that a reload does not lose them."""

    template_name = "two_factor/recovery_codes.html"

    def find_redirect(self) -> HttpResponse | None:
        if self.is_verified and sessions.RECOVERY_CODES_KEY in self.request.session:
            return None
        return redirect(self.get_success_url())

    def get(self, request: HttpRequest) -> HttpResponse:
        return self.render_page(codes=request.session[sessions.RECOVERY_CODES_KEY])

    def post(self, request: HttpRequest) -> HttpResponse:
        del request.session[sessions.RECOVERY_CODES_KEY]
        return redirect(self.get_success_url())
