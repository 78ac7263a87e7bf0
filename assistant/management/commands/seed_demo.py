from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import transaction

from assistant.help import demo as demo_help
from bookstore.integrations.products.demo import seed_products
from bookstore.runtime import demo


class Command(BaseCommand):
    help = "Add the demo's accounts, orders and help articles to an empty shop."
    requires_system_checks = []

    @transaction.atomic
    def handle(self, **options: Any) -> None:
        try:
            if demo.seed_demo():
                demo_help.seed_articles()
                seed_products()
        except demo.DatabaseNotEmpty:
            raise CommandError(
                "This shop already has data, so the demo was not added. "
                "Point BOOKSTORE_HOME at a new folder."
            ) from None
