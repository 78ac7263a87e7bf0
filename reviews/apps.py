from django.apps import AppConfig, apps
from django.db.models.signals import post_migrate
from django.utils.translation import gettext_lazy as _

from reviews.groups import set_up_groups


class ReviewsConfig(AppConfig):
    name = "reviews"
    verbose_name = _("Support desk")

    def ready(self) -> None:
        # `auth` comes after our apps, so their permissions exist by the time of its signal.
        post_migrate.connect(set_up_groups, sender=apps.get_app_config("auth"))
