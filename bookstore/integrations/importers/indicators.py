"""Detects refunds and fulfilments in columns that no layout reads."""

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache

from anyascii import anyascii

from bookstore.core.review_reasons import ReviewReason
from bookstore.integrations.importers.cells import NULL_VALUES, Indicator, Record, sanitize_text
from bookstore.integrations.importers.table import Header, normalize_label

# These match the output of `_split_words`.
PATTERNS = {
    ReviewReason.UNREAD_REFUND: re.compile(
        r"refund(?!able)|\biade|geri ?ode|reimburs|charge ?back|\breturn(s|ed)?\b|paid back|repaid"
        r"|\bcredit(ed| note| memo)|revers(al|ed)|erstatt|gutschrift|rembours|reembols|rimbors"
    ),
    ReviewReason.UNREAD_FULFILMENT: re.compile(
        r"(?<!un)fulfil|(?<!un)shipped|shipment|tracking|d[ei]spatch|delivered|waybill|\bawb\b"
        r"|\b(ship|shipping|delivery) ?(date|status)|date ?completed|completed (date|at|on)"
        r"|\bsent (at|on|date)|date sent|picked up|in transit|consignment"
        r"|takip|kargo(ya|da|lan)|kargo (tarih|durum|no|kod|barkod)|\bsevk|tamamlanma"
        r"|gonder(ildi|ilen)|gonderim? (tarih|durum|no|kod)|teslim(at)? (edil|tarih|durum)"
        r"|versand(datum|status)|versendet|sendungs"
    ),
}
# Net amounts, plans and policies have a value on orders to which nothing has happened.
IRRELEVANT_HEADING = re.compile(
    r"\(\s*-|policy|politika|expected|estimated|requested delivery|preferred|tahmini|deadline"
    r"|fulfil+ment (service|location|method)|fulfil+able",
    re.IGNORECASE,
)
# Under these headings it is the cell that names the event, as in "Payment status: refunded".
STATUS_HEADING = re.compile(r"status|state$|durum|\btype$|\bturu?$|\btipi?$")
NEGATIVE_VALUES = {
    *("", "no", "n", "false", "hayir", "yok", "yanlis", "a0", "pending", "beklemede", "bekliyor"),
    *("unfulfilled", "unshipped", "notshipped", "notfulfilled", "nofulfillments", "noteligible"),
    *("notrefunded", "norefund", "processing", "hazirlaniyor", "gonderilmedi", "iadeyok"),
}
ZERO_VALUE = re.compile(r"\W*([A-Z]{2,3})?[\W0]*0[\W0]*([A-Z]{2,3})?")


def find_indicators(header: Header, cells: list[str]) -> tuple[Indicator, ...]:
    indicators = []
    for index, heading, heading_doubt in _classify_columns(header):
        if not _is_affirmative(cell := cells[index].strip()):
            continue
        if doubt := heading_doubt or _classify_text(cell[:100]):
            indicators.append(Indicator(doubt, heading, cell))
    return tuple(indicators)


def collect_doubts(
    order: Record, status: str, explained_refund: Decimal | None
) -> Iterator[tuple[ReviewReason, str]]:
    """Yields a doubt and a heading for each indicator that the order's fields do not explain.

    `explained_refund` is the refund total that the unread columns are known to be details of.
    """
    for doubt, heading, cell in order.indicators:
        if doubt == ReviewReason.UNREAD_FULFILMENT:
            if status not in ("shipped", "delivered"):
                yield doubt, heading
        elif not explained_refund or _parse_magnitude(order, cell) > explained_refund:
            yield doubt, heading


def _parse_magnitude(order: Record, cell: str) -> Decimal:
    """Returns 0 for a cell that is no amount, such as the date of a refund."""
    with suppress(ValueError):
        return order.context.notation.parse_amount(cell.lstrip("'-−"), order.currency)
    return Decimal(0)


@lru_cache(maxsize=16)
def _classify_columns(header: Header) -> list[tuple[int, str, ReviewReason | None]]:
    return [
        (index, sanitize_text(heading)[:100], doubt)
        for index, heading in header.unread_headings.items()
        if not IRRELEVANT_HEADING.search(anyascii(heading))
        and ((doubt := _classify_text(heading)) or STATUS_HEADING.search(_split_words(heading)))
    ]


@lru_cache(maxsize=1024)
def _classify_text(text: str) -> ReviewReason | None:
    words = _split_words(text)
    return next((doubt for doubt, pattern in PATTERNS.items() if pattern.search(words)), None)


def _split_words(text: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", anyascii(text))
    return " ".join(re.findall(r"[a-z0-9]+", spaced.lower()))


def _is_affirmative(cell: str) -> bool:
    if cell.lower() in NULL_VALUES or ZERO_VALUE.fullmatch(cell[:40]):
        return False
    return normalize_label(cell[:100]) not in NEGATIVE_VALUES
