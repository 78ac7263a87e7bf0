from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.utils import timezone
from django.utils.translation import gettext as _
from tqdm import tqdm

from audit.writer import SHOP
from bookstore.integrations import import_report
from bookstore.integrations.importers.cells import sanitize_text
from bookstore.integrations.importers.options import (
    DATE_ORDERS,
    DECIMAL_MARKS,
    Options,
    parse_status_mapping,
)
from bookstore.integrations.imports import run_import
from bookstore.integrations.updates import ProgressCallback
from bookstore.models import OrderImport


class Command(BaseCommand):
    help = "Import all orders from a CSV or .xlsx file: ours, Shopify's or WooCommerce's."
    # The system checks would import every view.
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("file", type=Path)
        add("--dry-run", action="store_true", help="report what would happen, and change no order")
        add("--encoding", default=Options.encoding, help="if not UTF-8, such as cp1254")
        add("--date-order", choices=DATE_ORDERS, default="", help="settles 03/04/2026")
        add("--decimal", choices=DECIMAL_MARKS, default="", help="settles 1.450")
        add(
            "--status",
            type=_parse_status_argument,
            action="append",
            default=[],
            metavar="WORD=STATUS",
            help="what one of the shop's status words means, such as kargoda=shipped",
        )
        add(
            "--exported-at",
            type=_parse_time_argument,
            metavar="TIME",
            help="'now' or an ISO time; by default, when the file was last written",
        )

    def handle(self, *, file: Path, exported_at: datetime | None, **kwargs: Any) -> None:
        options = {name: kwargs[name] for name in ("encoding", "date_order", "decimal")}
        options |= {"statuses": dict(kwargs["status"]), "export_time_stated": bool(exported_at)}
        job = OrderImport(name=sanitize_text(file.name), dry_run=kwargs["dry_run"], options=options)
        if not file.is_file():
            raise CommandError(_("%(file)s is not a file.") % {"file": file})
        job.exported_at = exported_at or datetime.fromtimestamp(file.stat().st_mtime, UTC)
        with file.open("rb") as opened, _show_progress_bar() as progress:
            run_import(job, opened, actor=SHOP, progress=progress)

        if job.problems:
            lines = map(import_report.format_problem, job.problems)
            raise CommandError("\n".join([_("Nothing was imported."), *lines]))
        summary = _("Dry run: nothing was imported.") if job.dry_run else _("Imported.")
        self.stdout.write(f"{summary} {_('Layout')}: {job.report['layout']}")
        for heading, count, parts in import_report.get_sections(job.report):
            self.stdout.write(f"{heading}: {count}")
            for label, part in parts:
                self.stdout.write(f"{part:>8}  {label}")
        for note in import_report.get_notes(job.report):
            self.stdout.write(note)


@contextmanager
def _show_progress_bar() -> Iterator[ProgressCallback]:
    bar_format = "{desc:<12}{percentage:3.0f}% |{bar}| {elapsed}"
    # With `disable=None`, the bar appears only on a terminal.
    with tqdm(total=100, disable=None, leave=False, bar_format=bar_format) as bar:

        def update_bar(stage: str, done: int, total: int) -> None:
            bar.n = import_report.get_progress_percent(stage, done, total)
            bar.set_description_str(str(import_report.STAGES[stage]))

        yield update_bar


def _parse_status_argument(text: str) -> tuple[str, str]:
    try:
        return parse_status_mapping(text)
    except ValueError as error:
        raise ArgumentTypeError(error) from None


def _parse_time_argument(text: str) -> datetime:
    try:
        timestamp = timezone.now() if text == "now" else datetime.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError("write 'now', or a time such as 2026-03-31T14:30") from None
    return timestamp if timestamp.tzinfo else timezone.make_aware(timestamp)
