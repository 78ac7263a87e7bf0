from typing import Any

from django import template

from reviews.monitoring.setup_checklist import STEPS, State

register = template.Library()

BADGE_CLASSES = {State.OK: "ok", State.TODO: "warn", State.FAILED: "bad"}


@register.inclusion_tag("admin/setup_checklist.html")
def render_setup_checklist() -> dict[str, Any]:
    results = [(title, check()) for title, check in STEPS]
    return {
        "steps": [(title, result, BADGE_CLASSES[result.state]) for title, result in results],
        "done_count": sum(result.state == State.OK for _title, result in results),
    }
