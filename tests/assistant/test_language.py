import pytest

from assistant.nlu.language import detect_language
from assistant.text.normalization import fold_to_ascii

TITLES = ["Clean Code", "Kürk Mantolu Madonna", "Working Effectively with Legacy Code"]


@pytest.mark.parametrize("text", ["İPTAL", "ıptal", "IPTAL", "𝐢𝐩𝐭𝐚𝐥", "ɪᴘᴛᴀʟ", "ip\xadtal"])
def test_fold_to_ascii_maps_spelling_variants_to_one_form(text):
    assert fold_to_ascii(text) == "iptal"


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("where's my order", "en"),
        ("thanks", "en"),
        ("cancel kürk mantolu madonna", "en"),
        ("siparisim nerde", "tr"),
        ("evet", "tr"),
        ("working effectively with legacy code nerede", "tr"),
    ],
)
def test_detect_language_ignores_book_titles(text, language):
    assert {detect_language(text, default, TITLES) for default in ("en", "tr")} == {language}


@pytest.mark.parametrize("text", ["1042", "1042'yi", "ok", "Clean Code", "[phone]", "😀", ""])
def test_detect_language_returns_the_default_for_neutral_text(text):
    assert [detect_language(text, default, TITLES) for default in ("en", "tr")] == ["en", "tr"]
