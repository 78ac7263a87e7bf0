"""The filters that the admin list and `export_audit` share."""

from datetime import date, datetime, time, timedelta
from functools import reduce
from operator import attrgetter, or_
from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.db import connection
from django.db.models import Q, QuerySet, Value
from django.db.models.functions import Lower
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from audit.models import AuditEntry

ANY_CHOICE = [("", _("any"))]
# One index probe for each tool, where DISTINCT would read every entry.
USED_TOOLS_SQL = """
    WITH RECURSIVE used(tool) AS (
        SELECT min(tool) FROM audit_auditentry
        UNION ALL
        SELECT (SELECT min(tool) FROM audit_auditentry WHERE tool > used.tool)
        FROM used WHERE tool IS NOT NULL
    ) SELECT tool FROM used WHERE tool IS NOT NULL
"""


def list_used_tools() -> list[str]:
    with connection.cursor() as cursor:
        cursor.execute(USED_TOOLS_SQL)
        return [tool for (tool,) in cursor]


def get_day_start(day: date) -> datetime:
    return datetime.combine(day, time(), timezone.get_default_timezone())


def find_account(name: str) -> User:
    """Look `name` up as a username, then as an e-mail address, then as `#id`."""
    accounts = User.objects.alias(address=Lower("email"))
    # Some accounts have no address, and an empty name must find none of them.
    by_address = accounts.filter(address=Lower(Value(name))).exclude(email="")
    matches = list(accounts.filter(username=name)) or list(by_address)
    if not matches and name.startswith("#") and name[1:].isdecimal():
        matches = list(accounts.filter(pk=int(name[1:])))
    if not matches:
        raise forms.ValidationError(_("No account has this username or e-mail address."))
    if len(matches) > 1:
        raise forms.ValidationError(
            _("Several accounts have this address. Give one of their usernames: %(names)s."),
            params={"names": ", ".join(user.username for user in matches)},
        )
    return matches[0]


class AccountField(forms.CharField):
    def clean(self, value: Any) -> int | None:
        name = super().clean(value)
        return find_account(name).pk if name else None


class DayField(forms.DateField):
    widget = forms.DateInput(attrs={"type": "date"})
    # A date such as 03/04 means two different days in our two languages.
    input_formats = ["%Y-%m-%d", "%d.%m.%Y"]
    default_error_messages = {"invalid": _("Write the day as 2025-12-31.")}


class EntryFilter(forms.Form):
    since = DayField(label=_("First day"), required=False)
    until = DayField(label=_("Last day"), required=False)
    customer = AccountField(label=_("Customer"), required=False, max_length=254)
    agent = AccountField(label=_("Agent"), required=False, max_length=254)
    tool = forms.ChoiceField(
        label=_("Tool"),
        required=False,
        error_messages={"invalid_choice": _("No entry has this tool.")},
    )
    decision = forms.ChoiceField(
        label=_("Decision"), required=False, choices=ANY_CHOICE + AuditEntry.Decision.choices
    )
    order = forms.CharField(label=_("Order"), required=False, max_length=33)

    def __init__(self, data: Any) -> None:
        super().__init__(data, label_suffix="")
        tools = [(tool, tool) for tool in list_used_tools()]
        self.fields["tool"].choices = ANY_CHOICE + tools  # type: ignore[attr-defined]
        for name in ("customer", "agent"):
            self.fields[name].widget.attrs["placeholder"] = _("username or e-mail")

    def clean_order(self) -> str:
        return str(self.cleaned_data["order"]).removeprefix("#")

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and since > until:
            self.add_error("until", _("The last day is before the first."))

    def get_values(self) -> dict[str, Any]:
        return {name: value for name, value in self.cleaned_data.items() if value}

    def get_entries(self) -> QuerySet[AuditEntry]:
        return reduce(or_, self._build_querysets())

    def get_newest(self, count: int, condition: Q) -> list[AuditEntry]:
        """Query each index separately: with one OR, PostgreSQL would sort all matching rows."""
        pages = [
            queryset.filter(condition).order_by("-at", "-pk")[:count]
            for queryset in self._build_querysets()
        ]
        return sorted(set().union(*pages), key=attrgetter("at", "pk"), reverse=True)[:count]

    def _build_querysets(self) -> list[QuerySet[AuditEntry]]:
        values, entries = self.get_values(), AuditEntry.objects.all()
        if since := values.pop("since", None):
            entries = entries.filter(at__gte=get_day_start(since))
        if (until := values.pop("until", date.max)) < date.max:
            entries = entries.filter(at__lt=get_day_start(until + timedelta(days=1)))
        if customer := values.pop("customer", None):
            entries = entries.filter(customer_id=customer)
        if agent := values.pop("agent", None):
            entries = entries.filter(source=AuditEntry.Source.STAFF, **values)
            # Of two approvers, the second is the entry's own user.
            return [entries.filter(user_id=agent), entries.filter(approved_by__0=agent)]
        return [entries.filter(**values)]
