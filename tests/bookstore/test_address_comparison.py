import pytest

from bookstore.orders.address_comparison import is_same_country, is_same_destination

ADDRESS = {"street": "Moda Cd. 3", "city": "Kadıköy", "postcode": "34710", "country": "Türkiye"}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        *(("Türkiye", name) for name in ("TR", "tr", "TUR", "Turkey", "Turkiye", " TÜRKİYE ")),
        ("DE", "Almanya"),
        ("Deutschland", "Germany"),
        ("UK", "United Kingdom"),
        ("U.S.A.", "US"),
        ("Atlantis", "atlantis"),
    ],
)
def test_is_same_country_ignores_spelling(first, second):
    assert is_same_country(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("TR", "DE"),
        ("Turkey", "Turkmenistan"),
        ("Austria", "AUS"),
        ("TR", "?"),
        ("", ""),
        ("-", "?"),
    ],
)
def test_is_same_country_rejects_different_and_empty_values(first, second):
    assert not is_same_country(first, second)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"street": "MODA CD 3", "country": "TR"}, True),
        ({"city": "Kadikoy, İstanbul", "postcode": "", "name": "Someone"}, True),
        ({"street": "Moda Cd. 33"}, False),
        ({"street": "Moda Cd. 3/3"}, False),
        ({"city": "Ankara"}, False),
        ({"postcode": "34711"}, False),
        ({"country": "DE"}, False),
    ],
)
def test_is_same_destination_compares_the_parts_that_both_have(changes, expected):
    assert is_same_destination(ADDRESS, ADDRESS | changes) is expected


def test_is_same_destination_keeps_house_and_flat_numbers_apart():
    assert not is_same_destination({"street": "Moda Cd. 1/23"}, {"street": "Moda Cd. 12/3"})
