from dataclasses import dataclass, field

from django.utils.translation import gettext as _

from bookstore.integrations.updates import STATUSES

DATE_ORDERS = ("day-first", "month-first")
DECIMAL_MARKS = {"point": ".", "comma": ","}


@dataclass(frozen=True)
class Options:
    """Settings that a file's content may not determine."""

    # This is UTF-8, with or without a byte-order mark.
    encoding: str = "utf-8-sig"
    date_order: str = ""
    decimal: str = ""
    # Maps the shop's own status labels, in lower case, to STATUSES.
    statuses: dict[str, str] = field(default_factory=dict)


def parse_status_mapping(text: str) -> tuple[str, str]:
    label, _separator, status = (part.strip().lower() for part in text.rpartition("="))
    if not label or status not in STATUSES:
        message = _("Write WORD=STATUS, where the status is one of: %(statuses)s.")
        raise ValueError(message % {"statuses": ", ".join(STATUSES)})
    return label.removeprefix("wc-"), status
