from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate
from django.utils.translation import gettext_lazy as _


class AssistantConfig(AppConfig):
    name = "assistant"
    verbose_name = _("Assistant")

    def ready(self) -> None:
        post_migrate.connect(store_replies_after_migrate, sender=self)


def store_replies_after_migrate(using: str, **_kwargs: Any) -> None:
    # Imported here, because only `migrate` needs the renderer at start-up.
    from assistant.replies.upgrade import store_existing_replies

    store_existing_replies(using)
