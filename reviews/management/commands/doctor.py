from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.utils import translation

from reviews.monitoring.diagnostics import run_checks
from reviews.monitoring.setup_checklist import State


class Command(BaseCommand):
    help = "Check every service, credential and model. The exit code is 1 if any fails."
    requires_system_checks: list[str] = []

    @translation.override("en")
    def handle(self, **options: Any) -> None:
        failed_names = []
        for name, result in run_checks():
            # A server's error may span lines.
            message = " ".join(f"{result.message} {result.snippet}".split())
            self.stdout.write(f"{result.state:<5} {name:<17} {message}")
            self.stdout.flush()
            if result.state == State.FAILED:
                failed_names.append(name)
        if failed_names:
            raise CommandError(f"Failed: {', '.join(failed_names)}.")
