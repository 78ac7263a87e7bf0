from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError, CommandParser

from audit.filters import find_account
from bookstore.accounts.customers import find_erased_customers
from bookstore.models import Customer


class CustomerCommand(BaseCommand):
    """A command about the one customer whom its argument names."""

    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("customer", help="username, e-mail address or #id")

    def get_customer(self, options: dict[str, Any]) -> Customer:
        name = options["customer"].strip()
        try:
            pk = find_account(name).pk
        except ValidationError as error:
            if erased := find_erased_customers([name]).get(name):
                return erased
            raise CommandError(error.messages[0]) from None
        if (customer := Customer.objects.filter(pk=pk).first()) is None:
            raise CommandError("That account is not a customer's.")
        return customer
