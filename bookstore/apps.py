from importlib.resources import files
from typing import Any

from django.apps import AppConfig
from django.db import connections, transaction
from django.db.models.signals import post_migrate
from django.utils.translation import gettext_lazy as _


class BookstoreConfig(AppConfig):
    name = "bookstore"
    verbose_name = _("Shop")

    def ready(self) -> None:
        post_migrate.connect(apply_grants, sender=self)


def apply_grants(using: str, **_kwargs: Any) -> None:
    sql = files("bookstore.project").joinpath("grants.sql").read_text(encoding="utf-8")
    # One transaction, so that running processes never see the privileges revoked.
    with transaction.atomic(using), connections[using].cursor() as cursor:
        cursor.execute(sql)
