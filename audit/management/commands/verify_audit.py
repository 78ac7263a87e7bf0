from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError, CommandParser

from audit.chain import Checkpoint
from audit.verification import verify_trail
from audit.writer import SYSTEM


class Command(BaseCommand):
    help = "Check the audit trail against its seals. Exits with 0 only if it is whole."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--checkpoint", help="one that an earlier run printed; it reveals a cut-off end"
        )

    def handle(self, *args: Any, checkpoint: str | None, **options: Any) -> None:
        try:
            parsed_checkpoint = None if checkpoint is None else Checkpoint.parse(checkpoint)
            report = verify_trail(actor=SYSTEM, checkpoint=parsed_checkpoint)
        except ValidationError as error:
            raise CommandError(error.messages[0], returncode=2) from None
        lines = [message for _entry_id, message in report.problems] or ["The trail is whole."]
        self.stdout.write("\n".join([*lines, *report.notes]))
        if not report.is_intact:
            raise CommandError("The trail is not whole.")
        if report.checkpoint:
            self.stdout.write(f"Checkpoint, to keep elsewhere: {report.checkpoint}")
