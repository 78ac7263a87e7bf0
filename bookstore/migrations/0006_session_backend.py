import os
from typing import Any

from django.contrib.sessions.backends.db import SessionStore
from django.core.exceptions import ImproperlyConfigured
from django.db import migrations
from django.utils import timezone

BACKEND_KEY = "_auth_user_backend"
OLD_BACKEND = "bookstore.access.customers.LinkBackend"
NEW_BACKEND = "bookstore.accounts.customers.LinkBackend"


def rename_session_backend(apps: Any, schema_editor: Any) -> None:
    """Django signs out a session whose backend is not in AUTHENTICATION_BACKENDS."""
    sessions = apps.get_model("sessions", "Session").objects.filter(expire_date__gt=timezone.now())
    # Without the variable, the settings generate a random key, which can decode no session.
    if not os.environ.get("SECRET_KEY") and sessions.exists():
        raise ImproperlyConfigured(
            "Set SECRET_KEY to the web's key: this migration signs the stored sessions again."
        )
    store = SessionStore()
    for session in sessions.iterator():
        data = store.decode(session.session_data)
        if data.get(BACKEND_KEY) == OLD_BACKEND:
            session_data = store.encode(data | {BACKEND_KEY: NEW_BACKEND})
            sessions.filter(pk=session.pk).update(session_data=session_data)


class Migration(migrations.Migration):
    dependencies = [("bookstore", "0005_order_number_index"), ("sessions", "0001_initial")]
    operations = [migrations.RunPython(rename_session_backend, migrations.RunPython.noop)]
