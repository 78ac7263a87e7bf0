from django.db import Error, connection
from django.http import HttpRequest, JsonResponse
from django.utils.translation import gettext_lazy as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from assistant.models import Switch
from assistant.turns import health

NOTICES = {
    "off": _("The assistant is switched off for now. You can use My orders or talk to a person."),
    "no_worker": _(
        "The assistant isn't running right now. You can use My orders or talk to a person."
    ),
    "loading": _("The assistant is still starting up. Short, plain requests already work."),
    "down": _("The assistant can only handle short, plain requests right now."),
}


def get_service_state() -> str:
    """A key of NOTICES, or "ready"."""
    if Switch.ASSISTANT in Switch.fetch_disabled_names():
        return "off"
    return health.get_model_state() if health.is_worker_running() else "no_worker"


@require_safe
@never_cache
def check_health(request: HttpRequest) -> JsonResponse:
    """200 if the database responds and a worker is running, regardless of the model's state."""
    is_ready = health.is_worker_running()
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error:
        is_ready = False
    return JsonResponse({"model": health.get_model_state()}, status=200 if is_ready else 503)
