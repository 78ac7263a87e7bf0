"""Tells an agent who starts a request how many colleagues must approve it."""

from django.http import HttpRequest
from django.utils.translation import gettext as _

from bookstore.core.permissions import DECIDE_REVIEW, get_staff_with_permission


def describe_approvers(request: HttpRequest, required_count: int, *, is_exact: bool = True) -> str:
    """Without `is_exact`, `required_count` is that for the largest possible refund."""
    if required_count == 1:
        sentences = [_("Another agent must approve it.")]
    elif is_exact:
        sentences = [_("Two other agents must approve it.")]
    else:
        sentences = [_("Another agent must approve it, or two others if its value is high.")]
    colleagues = get_staff_with_permission(DECIDE_REVIEW).exclude(pk=request.user.pk or 0)
    if colleagues.count() < (required_count if is_exact else 1):
        sentences.append(
            _("Too few colleagues may approve, so it will wait until one is added to Support.")
        )
    return " ".join(sentences)
