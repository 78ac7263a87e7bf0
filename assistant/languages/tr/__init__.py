from pathlib import Path

from assistant.languages.base import Language, build_numerals, build_word_set

TURKISH = Language(
    code="tr",
    examples_directory=Path(__file__).parent / "examples",
    stop_words=build_word_set("ve ile bir bu"),
    conjunctions=build_word_set("ve ayrica ama bide yoksa aksi degilse"),
    additive_conjunctions=build_word_set("ve ayrica bide"),
    fallback_conjunctions=build_word_set("yoksa aksi degilse"),
    negations=build_word_set("hayir yok"),
    correction_words=build_word_set("pardon dur ya aslinda"),
    list_words=build_word_set("ve ile veya"),
    disjunctions=build_word_set("veya yada"),
    street_words=build_word_set("sokak sok sk cadde caddesi cad bulvari"),
    articles=frozenset(),
    order_stems=("siparis",),
    plural_book_words=build_word_set("kitaplari kitaplarini romanlari romanlarini"),
    currencies=build_word_set("tl try lira liralik lirayi liradan dolar avro"),
    numerals=build_numerals(
        "bir|bi|tek|biri|birini|bire|teke iki|ikisi|ikisini|ikiye uc|ucu|ucunu|uce"
        " dort|dordu|dordunu|dorde bes|besi|besini|bese alti|altiya yedi|yediye sekiz|sekize"
        " dokuz|dokuza"
    ),
    suffix_pattern="(?:l[ae]r)?(?:[iu]m)?(?:[yns]?[aeiu]|n?[iu]n|n?[dt][ae](?:n|ki)?|y?l[ae]|l[iu])?",
    weekday_patterns=("pazart", "sal", "car", "per", "cuma(?!r)", "cumar", "pazar"),
    month_patterns=(
        *("oca", "sub", "mar", "nis", "may", "haz"),
        *("tem", "agu", "eyl", "eki", "kas", "ara"),
    ),
)
