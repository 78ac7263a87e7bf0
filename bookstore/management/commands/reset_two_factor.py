from argparse import ArgumentParser
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError

from audit.filters import find_account
from audit.writer import SYSTEM
from bookstore.accounts.two_factor import reset_second_factor


class Command(BaseCommand):
    help = "Delete a staff account's second factor. The account enrols again at its next sign-in."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("account", help="username, e-mail address or #id")

    def handle(self, *, account: str, **options: Any) -> None:
        try:
            user = find_account(account.strip())
        except ValidationError as error:
            raise CommandError(error.messages[0]) from None
        if not reset_second_factor(user, actor=SYSTEM):
            raise CommandError(f"{user.username} has no second factor.")
        self.stdout.write(f"{user.username} must sign in again, and then enrols a new device.")
