from decimal import Decimal
from types import SimpleNamespace

import pytest

from assistant.nlu.entities import find_entities
from assistant.nlu.references import parse_amount
from assistant.nlu.tokenizer import tokenize
from assistant.nlu.vocabulary import load_vocabulary
from tests.assistant.dialogue.builders import ORDERS, build_line, build_order

# test_parser.py covers the titles that only the trained tagger recognizes.
TAGGER = SimpleNamespace(compute_title_probability=lambda tokens, index: 0)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("İPTAL ıptal 𝐢𝐩𝐭𝐚𝐥 ɪᴘᴛᴀʟ", ["iptal"] * 4),
        ("don’t can\u200bcel 😡", ["dont", "cancel"]),
        ("#1042,1044'ü 1047yi", ["<number>", ",", "<number>", "u", "<number>", "yi"]),
        ("2 for 1,450.50", ["<digit>", "for", "<number>"]),
        ("978-0-14-303943-3", ["<isbn>"]),
        ("", []),
    ],
)
def test_tokenize_normalizes_shapes(message, expected):
    assert [token.shape for token in tokenize(message)] == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("cancel #1047 and 1044'ü", [("1047",), ("1044",)]),
        ("I paid 1047 lira", []),
        ("order ab-77", [("AB-77",)]),
        ("where is midlemarch", [("Middlemarch",)]),
        ("calikusunu iptal et", [("Çalıkuşu",)]),
        ("Sapiens'ten vazgeçtim", [("Sapiens",)]),
        ("the persuas one", [("Persuasion",)]),
        ("return 1984", [("1984",)]),
        ("the acid heat one", [("Salt Fat Acid Heat",)]),
        ("the Asimov", [("Foundation",)]),
        ("cancel Foundation", [("Foundation",)]),
        ("do you have Foundation and Empire", [()]),
        ("the parcel is a book light", []),
    ],
)
def test_find_entities_links_orders_and_books(message, expected):
    orders = [*ORDERS.values(), build_order("AB-77", 1, 10, build_line("Dune", "unshipped"))]
    tokens = find_entities(tokenize(message), orders, ["Foundation and Empire"], TAGGER)
    assert [token.values for token in tokens if token.entity] == expected


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("650", "650"),
        ("1,450", "1450"),
        ("1.450,50", "1450.50"),
        ("1,450.5", "1450.5"),
        ("1.2.3", "12.3"),
    ],
)
def test_parse_amount_reads_both_notations(key, expected):
    assert parse_amount(key) == Decimal(expected)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("has my parcel left yet", "en"),
        ("kitaplarim ne zaman gelir", "tr"),
        ("Middlemarch nerede", "tr"),
        ("1047", "unknown"),
        ("Winter Light", "unknown"),
        ("¿Dónde está mi pedido?", "unknown"),
        ("Wo ist meine Bestellung?", "unknown"),
        ("Ich möchte meine Bestellung stornieren", "unknown"),
        ("Quiero cancelar mi pedido", "unknown"),
        ("Je voudrais annuler ma commande", "unknown"),
        ("أين طلبي من فضلك", "unknown"),
        ("Где мой заказ?", "unknown"),
        ("我的订单在哪里", "unknown"),
    ],
)
def test_detect_language_never_guesses(message, expected):
    tokens = find_entities(tokenize(message), list(ORDERS.values()), [], TAGGER)
    assert load_vocabulary().detect_language(tokens) == expected


@pytest.mark.parametrize(
    ("word", "expected"), [("cancle", "cancel"), ("siparisimi", "siparişimi"), ("zebra", "zebra")]
)
def test_correct_spelling_restores_known_words(word, expected):
    assert load_vocabulary().correct_spelling(tokenize(word)[0]).text == expected
