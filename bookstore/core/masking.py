"""Masks personal data in text.

Card numbers are masked before storage, and other personal data before the model and the logs. A
pattern only finds candidates. Check digits and numbering plans decide, so that order numbers, dates
and amounts are preserved.
"""

import re
from collections.abc import Callable, Collection

import phonenumbers
from stdnum import iban, luhn
from stdnum.tr import tckimlik

CARD, EMAIL, PHONE, IBAN, IDENTITY = "[card]", "[email]", "[phone]", "[iban]", "[id]"

# The region of a phone number that has no country code.
DEFAULT_REGION = "TR"

DIGITS = re.compile(r"\d+")
# Digit groups with separators. A run may also contain an order number or an expiry date.
DIGIT_RUN = re.compile(r"\d+(?:[\s.\-\u200b\u2010-\u2015]{1,3}\d+)*")
PLUS_RUN = re.compile(rf"\+{DIGIT_RUN.pattern}")
# The networks' first digits and lengths: Visa, Mastercard and Mir, Amex, Diners, JCB,
# Maestro, Discover and UnionPay, Troy.
CARD_PATTERN = re.compile(
    r"4\d{15}(\d{3})?|2[2-7]\d{14}|3[47]\d{13}|3[068]\d{12}|35\d{14}|[56]\d{15,18}|9792\d{12}"
)
EMAIL_PATTERN = re.compile(r"(?<![\w.+%-])[\w.+%-]+(?:'[\w.+%-]+)?[@＠][\w-]+(?:[.．][\w-]+)+")
IBAN_START = re.compile(r"(?<![A-Za-z0-9])[A-Za-z]{2}\s?\d\d")
IBAN_PATTERN = re.compile(r"[A-Za-z]{2}(?:[\s-]{0,2}[A-Za-z0-9]){13,32}")
# These two are unambiguous, so they are masked even with a wrong check digit.
TURKISH_IBAN = re.compile(r"(?i)\bTR(?:[\s-]?\d){24}")
LABELLED_IDENTITY = re.compile(
    r"(?i)\b(?:t\.?c|tckn|kimli[kğg]\w{0,6}|identity)\b\D{0,16}(\d{11})\b"
)
# 415-555-0132, (415) 555 0132 or 020 7946 0958: foreign phone formats without a "+".
FOREIGN_PHONE = re.compile(
    r"(?<![\w#])(?:(?P<US>(?:1[ .-])?\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4})"
    r"|(?P<GB>0\d{2,4} \d{3,4} ?\d{3,4}))(?!\d)"
)


def mask_card_numbers(text: str, keep: Collection[str] = ()) -> str:
    """`keep` has the customer's order numbers, which may look like card numbers."""

    def is_card(groups: list[str]) -> bool:
        number = "".join(groups)
        # "4001 4002 4003 4004" may be four orders.
        is_excluded = number in keep or all(group in keep for group in groups)
        is_grouped = len(groups) == 1 or len(groups[0]) in (4, 6, 8)
        is_valid = bool(CARD_PATTERN.fullmatch(number)) and luhn.is_valid(number)
        return is_grouped and is_valid and not is_excluded

    return _mask_numbers(text, is_card, CARD)


def mask_personal_data(text: str, keep: Collection[str] = ()) -> str:
    """Mask cards, emails, IBANs, identity and phone numbers, except those in `keep`."""

    def is_identity(groups: list[str]) -> bool:
        number = "".join(groups)
        is_excluded = number in keep or any(group in keep for group in groups)
        return len(number) == 11 and not is_excluded and tckimlik.is_valid(number)

    def is_domestic_phone(groups: list[str]) -> bool:
        number = "".join(groups)
        is_excluded = number in keep or all(group in keep for group in groups)
        # Bare digits are more likely an order than a landline, unless dialled with the zero.
        has_prefix = number.startswith(("0", "5", "905")) or len(groups) > 2
        is_candidate = 10 <= len(number) <= 12 and has_prefix and not is_excluded
        return is_candidate and _is_phone(number, DEFAULT_REGION)

    text = EMAIL_PATTERN.sub(EMAIL, text)
    text = mask_card_numbers(TURKISH_IBAN.sub(IBAN, _mask_ibans(text)), keep)
    labelled = [m.span(1) for m in LABELLED_IDENTITY.finditer(text) if m[1] not in keep]
    text = _replace_spans(text, labelled, IDENTITY)
    text = _mask_formatted_phones(_mask_international_phones(text, keep), keep)
    text = _mask_numbers(text, is_identity, IDENTITY)
    return _mask_numbers(text, is_domestic_phone, PHONE)


def mask_order_number(number: str, own_numbers: Collection[str]) -> str:
    """Return "?" unless `number` is one of `own_numbers`, or differs from one only in its digits.

    Anything else is text that the customer typed, such as a name with a year in it.
    """
    formats = {re.sub(r"\d", "0", own) for own in own_numbers}
    is_plausible = re.sub(r"\d", "0", number) in formats and mask_personal_data(number) == number
    return number if number in own_numbers or is_plausible else "?"


def _mask_numbers(text: str, matches: Callable[[list[str]], bool], label: str) -> str:
    """Replace each sequence of adjacent digit groups that `matches` accepts with `label`."""
    spans = []
    for run in DIGIT_RUN.finditer(text):
        digits = list(DIGITS.finditer(text, *run.span()))
        # int() reads full-width and decorative digits too.
        groups = ["".join(str(int(digit)) for digit in group[0]) for group in digits]
        first = 0
        while first < len(groups):
            ends = range(min(first + 6, len(groups)), first, -1)
            end = next((end for end in ends if matches(groups[first:end])), None)
            if end:
                spans.append((digits[first].start(), digits[end - 1].end()))
            first = end or first + 1
    return _replace_spans(text, spans, label)


def _mask_ibans(text: str) -> str:
    spans: list[tuple[int, int]] = []
    for prefix in IBAN_START.finditer(text):
        start = prefix.start()
        match = IBAN_PATTERN.match(text, start)
        if not match or (spans and start < spans[-1][1]):
            continue
        # The match may extend into the following words.
        for end in range(match.end(), start + 14, -1):
            candidate = "".join(text[start:end].split())
            if text[end - 1].isalnum() and iban.is_valid(candidate, check_country=False):
                spans.append((start, end))
                break
    return _replace_spans(text, spans, IBAN)


def _mask_international_phones(text: str, keep: Collection[str]) -> str:
    """Mask the number after a plus sign. An order number may follow in the same run."""
    spans = []
    for run in PLUS_RUN.finditer(text):
        groups = list(DIGITS.finditer(text, *run.span()))[:7]
        valid = [last for last in groups if _is_phone(text[run.start() : last.end()], None)]
        if valid:
            last = max(valid, key=lambda group: (group[0] not in keep, group.end()))
            spans.append((run.start(), last.end()))
    return _replace_spans(text, spans, PHONE)


def _mask_formatted_phones(text: str, keep: Collection[str]) -> str:
    """Mask numbers that a plus sign, brackets or their spacing identify as phone numbers."""
    spans = []
    leniency = phonenumbers.Leniency.POSSIBLE
    for match in phonenumbers.PhoneNumberMatcher(text, DEFAULT_REGION, leniency):
        raw = match.raw_string
        is_formatted = not raw.isdigit() and ("(" in raw or raw.startswith("00"))
        is_phone = "+" in raw or (is_formatted and phonenumbers.is_valid_number(match.number))
        if is_phone and raw not in keep:
            spans.append((match.start, match.end))
    text = _replace_spans(text, spans, PHONE)
    matches = (match for match in FOREIGN_PHONE.finditer(text) if match[0] not in keep)
    return _replace_spans(text, [m.span() for m in matches if _is_phone(m[0], m.lastgroup)], PHONE)


def _is_phone(number: str, region: str | None) -> bool:
    try:
        return phonenumbers.is_valid_number(phonenumbers.parse(number, region))
    except phonenumbers.NumberParseException:
        return False


def _replace_spans(text: str, spans: list[tuple[int, int]], label: str) -> str:
    for start, end in reversed(spans):
        text = text[:start] + label + text[end:]
    return text
