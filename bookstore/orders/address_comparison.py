"""Compares countries and addresses regardless of spelling. No database access here."""

import re
from collections.abc import Mapping
from functools import cache

from anyascii import anyascii
from babel import Locale
from babel.core import get_global

# The languages in which a country's name is recognized.
NAME_LANGUAGES = ("en", "tr", "de", "fr", "es")
# Common names that CLDR does not list.
COUNTRY_ALIASES = {
    "TR": ("Turkey", "Republic of Turkey", "Republic of Türkiye", "Türkiye Cumhuriyeti", "T.C."),
    "GB": ("UK", "Great Britain", "England", "Scotland", "Wales", "Northern Ireland", "İngiltere"),
    "US": ("United States of America", "ABD"),
    "NL": ("Holland", "The Netherlands"),
    "CZ": ("Czech Republic",),
}


def split_words(text: str) -> list[str]:
    """Lower-case ASCII words and numbers, without punctuation."""
    return re.findall(r"[a-z]+|[0-9]+", anyascii(text).lower())


def normalize_text(text: str) -> str:
    return "".join(split_words(text))


@cache
def load_country_codes() -> dict[str, str]:
    """ISO 3166 alpha-2 codes, by normalized name, alpha-2 code or alpha-3 code."""
    names = [
        (name, code)
        for language in NAME_LANGUAGES
        for code, name in Locale(language).territories.items()
    ]
    names += [
        (alias, codes[0])
        for alias, codes in get_global("territory_aliases").items()
        if len(codes) == 1 and len(alias) == 3
    ]
    names += [(alias, code) for code, aliases in COUNTRY_ALIASES.items() for alias in aliases]
    return {normalize_text(name): code for name, code in names}


def normalize_country(country: str) -> str:
    """The lower-case alpha-2 code, or the normalized text of an unrecognized `country`."""
    name = normalize_text(country)
    return load_country_codes().get(name, name).lower()


def is_same_country(first: str, second: str) -> bool:
    """An empty value matches nothing."""
    return normalize_country(first) == normalize_country(second) != ""


def is_same_destination(first: Mapping[str, str], second: Mapping[str, str]) -> bool:
    """Whether the streets match, and every other part that both addresses have.

    The recipient is ignored: an export without one gives the account holder's name instead.
    """

    def get_parts(name: str) -> tuple[str, str]:
        return first.get(name, ""), second.get(name, "")

    streets = {tuple(split_words(street)) for street in get_parts("street")}
    postcodes = {normalize_text(postcode) for postcode in get_parts("postcode")} - {""}
    countries = {normalize_country(country) for country in get_parts("country")} - {""}
    # One system writes "Kadıköy" where another writes "Kadıköy, İstanbul".
    first_city, second_city = (set(split_words(city)) for city in get_parts("city"))
    is_same_city = first_city <= second_city or second_city <= first_city
    return is_same_city and len(streets) == 1 and len(postcodes) <= 1 and len(countries) <= 1
