"""The verification page. A long trail is verified by the shop worker."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from redis import RedisError

from audit.admin_base import PageAdmin, Tile
from audit.chain import Checkpoint, get_signer
from audit.models import AuditEntry, Seal
from audit.verification import MAX_SEAL_INTERVAL, RUNNING_KEY, get_last_result, verify_and_store
from bookstore.core.admin_pages import get_staff_actor
from bookstore.core.task_queue import enqueue_task

# Up to this many entries and seals are verified within the request.
MAX_INLINE_ROWS = 200_000
RUNNING_TIMEOUT_SECONDS = 15 * 60


class CheckpointForm(forms.Form):
    checkpoint = forms.CharField(
        label=gettext_lazy("A checkpoint that you kept (optional)"), required=False, max_length=200
    )

    def clean_checkpoint(self) -> str:
        if not (text := self.cleaned_data["checkpoint"]):
            return ""
        checkpoint = Checkpoint.parse(text)
        checkpoint.validate_spelling()
        return str(checkpoint)


@admin.register(Seal)
class VerificationAdmin(PageAdmin[Seal]):
    view_permission = "audit.view_auditentry"

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        form = CheckpointForm(request.POST if request.method == "POST" else None)
        seal = Seal.objects.only("at").order_by("position").last()
        if form.is_valid():
            last_id = AuditEntry.objects.order_by("pk").values_list("pk", flat=True).last() or 0
            if last_id + (seal.position if seal else 0) > MAX_INLINE_ROWS:
                return self._enqueue_verification(request, form.cleaned_data["checkpoint"])
            verify_and_store(get_staff_actor(request), form.cleaned_data["checkpoint"])
        # In this order, because a run stores its result before it clears RUNNING_KEY.
        is_running, result = _is_running(), get_last_result()
        response = self.render(
            request,
            "monitoring/verification",
            title=_("Verification"),
            form=form,
            seal=seal,
            is_sealer_stopped=not seal or timezone.now() - seal.at > MAX_SEAL_INTERVAL,
            is_running=is_running,
            # An earlier verdict would read as the answer to a rejected checkpoint.
            result=None if form.errors else result,
        )
        if is_running:
            response["Refresh"] = "3"
        return response

    def _enqueue_verification(self, request: HttpRequest, checkpoint: str) -> HttpResponse:
        try:
            # One at a time, so that the worker always has a process free for sealing.
            if cache.add(RUNNING_KEY, True, RUNNING_TIMEOUT_SECONDS):
                # Signed, or a client of the broker could attribute a run to any auditor.
                signed_arguments = get_signer().sign_object([request.user.pk, checkpoint])
                enqueue_task("bookstore.core.audit_tasks.verify_on_request", signed_arguments)
            else:
                messages.warning(request, _("A check is under way. Try again when it has ended."))
        except RedisError:
            messages.error(request, _("The broker is down. Run bookstore verify_audit instead."))
        return redirect(request.path)

    def get_tiles(self, request: HttpRequest) -> Iterator[Tile]:
        has_failed = (result := get_last_result()) is not None and not result.report.is_intact
        hint = _("The trail is not whole.") if has_failed else _("Check that nothing was altered")
        yield Tile(_("Verification"), self.get_url(), hint, is_urgent=has_failed)


def _is_running() -> bool:
    with suppress(RedisError):
        return bool(cache.get(RUNNING_KEY))
    return False
