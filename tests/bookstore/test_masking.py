import pytest

from bookstore.core.masking import mask_card_numbers, mask_personal_data


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("paid with 4111111111111111.", "paid with [card]."),
        ("4111 1111 1111 1111 12/29", "[card] 12/29"),
        ("order 1042 5555-5555-5555-4444 123", "order 1042 [card] 123"),
        ("amex 3782 822463 10005", "amex [card]"),
        ("kartım4111\xa01111\xa01111\xa01111'dir", "kartım[card]'dir"),
        ("４１１１１１１１１１１１１１１１", "[card]"),
    ],
)
def test_card_numbers_are_masked(text, expected):
    assert mask_card_numbers(text) == mask_personal_data(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("write to ada.l+shop@example.co.uk.", "write to [email]."),
        ("çağrı@örnek.com.tr'ye yazın", "[email]'ye yazın"),
        ("TR33 0006 1005 1978 6457 8413 26 for 1042", "[iban] for 1042"),
        ("iban:tr330006100519786457841326", "iban:[iban]"),
        ("on 12 GB82 WEST 1234 5698 7654 32 please", "on 12 [iban] please"),
        ("TC 10000000146, sipariş 1042", "TC [id], sipariş 1042"),
        ("TR00 0006 1005 1978 6457 8413 26 for 1042", "[iban] for 1042"),
        ("T.C. kimlik no: 12345678901", "T.C. kimlik no: [id]"),
        ("ａｄａ＠ｅｘａｍｐｌｅ．ｃｏｍ", "[email]"),
        ("1042 0532 123 45 67", "1042 [phone]"),
        ("5321234567'yi arayın", "[phone]'yi arayın"),
        ("0 (212) 555 12 34", "[phone]"),
        ("call +44 20 7946 0958 about 1044", "call [phone] about 1044"),
        ("+44 20 7946 0958 1044", "[phone] 1044"),
        ("call (415) 555-2671 or 020 7946 0958", "call [phone] or [phone]"),
    ],
)
def test_personal_details_are_hidden_from_the_model_but_stored(text, expected):
    assert mask_personal_data(text) == expected
    assert mask_card_numbers(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "cancel 1042 1044 1045 1047",
        "1042, 1044 and #1047",
        "20458 20502",
        "where is 880231447719, or 00009911223, or 118822773366554?",
        "1.450,00 TL on 02.01.2027 at 17:45",
        "ISBN 978-0-13-235088-4",
    ],
)
def test_order_numbers_amounts_and_dates_are_not_masked(text):
    assert mask_personal_data(text) == text


@pytest.mark.parametrize("number", ["5321234567", "10000000146", "4111111111111111"])
def test_the_customers_own_order_number_is_not_masked_even_when_it_looks_personal(number):
    assert number not in mask_personal_data(f"cancel {number}")
    assert mask_personal_data(f"cancel {number}", {number}) == f"cancel {number}"


@pytest.mark.parametrize("phone", ["+49 170 1234567", "+90 532 123 45 67", "0532 123 4567"])
def test_the_customers_order_number_is_not_masked_right_after_a_phone_number(phone):
    assert mask_personal_data(f"{phone} 1042", {"1042"}) == "[phone] 1042"
