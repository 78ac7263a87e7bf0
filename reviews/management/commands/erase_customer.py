from typing import Any

from django.core.management.base import CommandError, CommandParser

from audit.writer import SYSTEM
from bookstore.core.errors import Refusal
from bookstore.models import Customer
from reviews.privacy.command import CustomerCommand
from reviews.privacy.erasure import erase_customer, withdraw_erasure

EXIT_WAITING = 3


class Command(CustomerCommand):
    help = f"Erase one customer's personal data. Exits with {EXIT_WAITING} if that has to wait."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--no-input", "--noinput", "--yes", action="store_true", help="do not ask"
        )
        parser.add_argument("--withdraw", action="store_true", help="call off a waiting erasure")

    def handle(self, *, no_input: bool, withdraw: bool, **options: Any) -> str:
        customer = self.get_customer(options)
        if customer.erased_at:
            return f"Customer #{customer.pk} was erased on {customer.erased_at:%Y-%m-%d}."
        try:
            if withdraw:
                withdraw_erasure(customer_id=customer.pk, actor=SYSTEM)
                return "The erasure is called off."
            if not no_input and not _prompt_for_confirmation(customer):
                raise CommandError("Nothing was erased. In a script, pass --no-input.")
            blockers = erase_customer(customer_id=customer.pk, actor=SYSTEM)
        except Refusal as refusal:
            raise CommandError(refusal.message) from None
        if blockers:
            heading = "Not erased yet. The shop worker will do it once these are settled:"
            raise CommandError("\n- ".join([heading, *blockers]), returncode=EXIT_WAITING)
        return f"Erased. Orders, refunds and audit entries remain, as customer #{customer.pk}."


def _prompt_for_confirmation(customer: Customer) -> bool:
    try:
        return input(f"Erase {customer} <{customer.user.email}> for good? Type yes: ") == "yes"
    except EOFError:
        return False
