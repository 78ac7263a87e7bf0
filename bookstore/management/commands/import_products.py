from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.utils.translation import gettext as _

from audit.writer import SHOP
from bookstore.integrations.import_report import format_problem
from bookstore.integrations.importers.options import DATE_ORDERS, DECIMAL_MARKS, Options
from bookstore.integrations.products.fields import parse_product_url
from bookstore.integrations.products.files import import_products
from bookstore.integrations.updates import ImportRejected


class Command(BaseCommand):
    help = "Import all products from a CSV or .xlsx file: ours, Shopify's or WooCommerce's."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("file", type=Path)
        add("--encoding", default=Options.encoding, help="if not UTF-8, such as cp1254")
        add("--date-order", choices=DATE_ORDERS, default="", help="settles 03/04/2026")
        add("--decimal", choices=DECIMAL_MARKS, default="", help="settles 1.450")
        add("--shop-url", default="", help="the shop's https URL, for an export's product links")

    def handle(self, *, file: Path, shop_url: str, **kwargs: Any) -> None:
        options = Options(**{name: kwargs[name] for name in ("encoding", "date_order", "decimal")})
        try:
            shop_url = shop_url and parse_product_url(shop_url).rstrip("/")
        except ValueError as error:
            raise CommandError(f"--shop-url: {error}") from None
        if not file.is_file():
            raise CommandError(_("%(file)s is not a file.") % {"file": file})
        try:
            with file.open("rb") as stream:
                counts = import_products(stream, options, shop_url, SHOP)
        except ImportRejected as error:
            lines = [format_problem(problem._asdict()) for problem in error.problems]
            raise CommandError("\n".join([_("Nothing was imported."), *lines])) from None
        summary = _(
            "Products imported: %(created)s new, %(updated)s updated, %(unchanged)s unchanged. "
            "Rows skipped: %(skipped)s."
        )
        self.stdout.write(summary % counts)
