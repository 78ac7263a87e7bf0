from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError
from django.utils.translation import gettext as _

from assistant.help.article_audit import audit_article_changes
from assistant.help.importing import format_import_summary, import_articles
from audit.writer import SYSTEM


class Command(BaseCommand):
    help = "Import help articles from Markdown, HTML or text files. Repeating it updates them."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("files", type=Path, nargs="+", metavar="FILE")
        parser.add_argument("--language", choices=dict(settings.LANGUAGES), required=True)

    def handle(self, *, files: list[Path], language: str, **options: Any) -> None:
        try:
            with audit_article_changes(SYSTEM):
                counts = import_articles(_open_files(files), language)
        except (ValidationError, OSError) as error:
            messages = error.messages if isinstance(error, ValidationError) else [str(error)]
            raise CommandError("\n".join([_("Nothing was imported."), *messages])) from None
        self.stdout.write(format_import_summary(counts))


def _open_files(paths: list[Path]) -> Iterator[tuple[str, IO[bytes]]]:
    for path in paths:
        with path.open("rb") as stream:
            yield path.name, stream
