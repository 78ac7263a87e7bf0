from pathlib import Path

from assistant.languages.base import Language, build_numerals, build_word_set

ENGLISH = Language(
    code="en",
    examples_directory=Path(__file__).parent / "examples",
    stop_words=build_word_set("the a an of and in on to for with at by from is my"),
    conjunctions=build_word_set("and also plus but then otherwise else btw"),
    additive_conjunctions=build_word_set("and also plus"),
    fallback_conjunctions=build_word_set("otherwise else"),
    negations=build_word_set("no nope nah"),
    correction_words=build_word_set("sorry wait not actually"),
    list_words=build_word_set("and or plus the"),
    disjunctions=build_word_set("or"),
    street_words=build_word_set("street st road rd avenue ave lane drive boulevard square"),
    articles=build_word_set("the my"),
    order_stems=("order", "purchase"),
    plural_book_words=build_word_set("books novels titles ones"),
    currencies=build_word_set("$ eur gbp usd lira liras dollar dollars euro euros pound pounds"),
    numerals=build_numerals("one|a|single two three four five six seven eight nine ten"),
    suffix_pattern="e?s",
    weekday_patterns=("mon", "tue", "wed", "thu", "fri", "sat", "sun"),
    month_patterns=(
        *("jan", "feb", "mar", "apr", "may", "jun"),
        *("jul", "aug", "sep", "oct", "nov", "dec"),
    ),
)
