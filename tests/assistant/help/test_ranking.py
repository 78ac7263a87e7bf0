from dataclasses import replace

import pytest

from assistant.help import encoder
from assistant.help.articles import Article
from assistant.help.lexicon import CONCEPT_PATTERNS, LANGUAGE_DIRECTORY, load_lexicon
from assistant.help.ranking import (
    MAX_ANSWER_LENGTH,
    Candidate,
    PassageIndex,
    Ranking,
)
from assistant.help.term_index import GENERIC_CONCEPTS, TOPIC_CONCEPTS

DELIVERY = Article(
    1,
    "en",
    "Delivery",
    (
        "Standard delivery costs 40 TRY, and is free for baskets above 600 TRY.",
        "If nobody is home, the courier leaves a slip and tries again the next morning.",
        "Parcels to Europe travel by air mail and arrive in two weeks.",
    ),
)
RETURNS = Article(
    2,
    "en",
    "Returns",
    (
        "You may return an unread book within 30 days.",
        "We pay the postage: print the prepaid label from your account.",
    ),
)
SHOP = Article(
    3,
    "en",
    "Our shop",
    (
        "We are open from 09:00 to 19:00, Monday to Saturday.",
        "There is a ramp at the entrance and a lift to the first floor.",
    ),
)
GIFTS = Article(
    4,
    "tr",
    "Hediyeler",
    (
        "Hediye paketi kitap başına 15 TL'dir.",
        "Hediye çekleri iki yıl boyunca geçerlidir.",
    ),
)
ARTICLES = (DELIVERY, RETURNS, SHOP, GIFTS)


def build_index(articles):
    encoder.install_model()
    index = PassageIndex(articles)
    index.encode_articles()
    return index


def find_answers(index, question, language="en", focus=None, topic=None):
    """Return the best quoted passage in a list, which is empty if `question` is unanswerable."""
    ranking = index.rank_passages(question, language, focus and focus.id, topic)
    return [(answer.article, answer.passage_index) for answer in ranking.select_answers()[:1]]


def extract_concepts(text, language):
    terms = load_lexicon(language).extract_terms(text, known_words=())
    return {concept for term in terms for concept in term.concepts}


def build_ranking(*probabilities, article=DELIVERY):
    return Ranking(tuple(Candidate(article, *entry) for entry in enumerate(probabilities)))


@pytest.fixture(scope="module")
def index():
    return build_index(ARTICLES)


@pytest.mark.parametrize(
    ("language", "question", "expected"),
    [
        ("en", "What is your return policy?", (RETURNS, 0)),
        ("en", "how much is shiping", (DELIVERY, 0)),
        ("en", "what if i miss the driver", (DELIVERY, 1)),
        ("en", "do you post to Belgium", (DELIVERY, 2)),
        ("en", "is there wheelchair access to the shop", (SHOP, 1)),
        ("tr", "HEDİYE PAKETİ NE KADAR", (GIFTS, 0)),
        ("tr", "hediye cekimin suresi dolar mi", (GIFTS, 1)),
    ],
)
def test_rank_passages_finds_the_passage_without_sample_questions(
    index, language, question, expected
):
    assert find_answers(index, question, language) == [expected]


def test_rank_passages_answers_from_an_article_in_another_language(index):
    assert find_answers(index, "do vouchers expire") == [(GIFTS, 1)]
    assert find_answers(index, "cumartesi kaça kadar açıksınız", "tr") == [(SHOP, 0)]


@pytest.mark.parametrize(
    "question",
    [
        *("is there parking at the shop", "who won the football", "the", "?!", ""),
        pytest.param(
            "how long does it take to boil an egg",
            marks=pytest.mark.xfail(strict=True, reason="It matches the delivery time's passage."),
        ),
    ],
)
def test_rank_passages_has_no_answer_for_an_uncovered_question(index, question):
    assert find_answers(index, question) == []


def test_a_terse_question_is_answered(index):
    assert find_answers(index, "wheelchair access?") == [(SHOP, 1)]


def test_topic_resolves_a_question_that_follows_another_tool(index):
    assert find_answers(index, "how much does it cost?", topic="return") == [(RETURNS, 1)]
    assert find_answers(index, "how much does it cost?") != [(RETURNS, 1)]
    assert find_answers(index, "are you open on saturday", topic="return") == [(SHOP, 0)]


def test_focus_resolves_a_follow_up(index):
    assert find_answers(index, "And how much does that cost?", focus=GIFTS) == [(GIFTS, 0)]
    assert find_answers(index, "And how much does that cost?", focus=DELIVERY) == [(DELIVERY, 0)]
    assert find_answers(index, "And who pays the postage for that?", focus=RETURNS) == [
        (RETURNS, 1)
    ]


def test_focus_does_not_override_a_new_subject(index):
    assert find_answers(index, "and are you open on saturday", focus=RETURNS) == [(SHOP, 0)]
    assert find_answers(index, "and can i bring my dog", focus=SHOP) == []


def test_a_sample_question_makes_its_paraphrase_answerable():
    article = Article(5, "en", "The Owl Scheme", ("Ask at the counter for an owl.",))
    question = "do you have a rewards programme"
    assert find_answers(build_index([*ARTICLES, article]), question) == []
    article = replace(article, sample_questions=("Is there a loyalty programme?",))
    assert find_answers(build_index([*ARTICLES, article]), question) == [(article, 0)]


def test_rank_passages_works_before_the_articles_are_encoded():
    index = PassageIndex(ARTICLES)
    assert find_answers(index, "wheelchair access?") == [(SHOP, 1)]
    assert find_answers(index, "loyalty programme") == []


def test_a_single_article_answers_only_its_own_subject():
    index = build_index([RETURNS])
    assert find_answers(index, "how many days do i have to send a book back") == [(RETURNS, 0)]
    assert find_answers(index, "do you sell audiobooks") == []


def test_a_repeated_passage_is_a_single_candidate():
    index = build_index([*ARTICLES, replace(SHOP, id=5)])
    [(article, passage_index)] = find_answers(index, "are you open on saturday")
    assert article.passages[passage_index] == SHOP.passages[0]


@pytest.mark.parametrize("articles", [[], [replace(RETURNS, passages=())]])
def test_an_index_without_passages_has_no_candidates(articles):
    assert build_index(articles).rank_passages("returns", "en") == Ranking()


def test_a_language_without_a_lexicon_is_matched_by_words_and_embeddings():
    article = Article(5, "de", "Geschenke", ("Gutscheine sind drei Jahre gültig.",))
    index = build_index([*ARTICLES, article])
    assert find_answers(index, "Wie lange sind Gutscheine gültig?", "de") == [(article, 0)]


@pytest.mark.parametrize(
    ("probabilities", "expected_count"),
    [
        ((), 0),
        ((0.9,), 1),
        ((0.98, 0.01), 1),
        ((0.5, 0.4, 0.01), 2),
        ((0.3, 0.2, 0.2), 3),
        ((0.2, 0.15), 0),
    ],
)
def test_select_answers_adds_passages_while_the_best_is_uncertain(probabilities, expected_count):
    ranking = build_ranking(*probabilities)
    assert ranking.select_answers() == ranking.candidates[:expected_count]


def test_select_answers_does_not_exceed_the_maximum_length():
    article = replace(DELIVERY, passages=("x" * (MAX_ANSWER_LENGTH // 2),) * 3)
    assert len(build_ranking(0.4, 0.3, 0.3, article=article).select_answers()) == 2
    assert build_ranking(0.2, 0.15, 0.15, article=article).select_answers() == ()


def test_select_answers_quotes_one_passage_of_any_length():
    article = replace(DELIVERY, passages=("x" * (MAX_ANSWER_LENGTH + 1), "y"))
    assert len(build_ranking(0.7, 0.3, article=article).select_answers()) == 1


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [
        ((0.8, 0.15, 0.05), [DELIVERY]),
        ((0.4, 0.3, 0.29), [DELIVERY, RETURNS]),
        ((0.2, 0.15, 0.1), []),
    ],
)
def test_select_answers_adds_only_a_close_second_article(probabilities, expected):
    pairs = zip((DELIVERY, RETURNS, SHOP), probabilities, strict=True)
    ranking = Ranking(tuple(Candidate(article, 0, probability) for article, probability in pairs))
    assert [answer.article for answer in ranking.select_answers()] == expected


def test_a_translation_is_evidence_for_the_corresponding_passage():
    article = Article(5, "en", "Owls", ("Ask for an owl.", "Ask for a feather."))
    translation = Article(6, "tr", "Baykuş", ("Baykuş isteyin.", "Mağazamızın otoparkı vardır."))
    probabilities = []
    for version in (article, replace(article, translations=(translation,))):
        ranking = build_index([DELIVERY, version]).rank_passages("is there parking", "en")
        by_index = {
            c.passage_index: c.probability for c in ranking.candidates if c.article is version
        }
        probabilities.append(by_index)
    untranslated, translated = probabilities
    assert translated[1] > 10 * max(untranslated[1], translated[0])


def test_a_translation_with_another_passage_count_does_not_shift_the_passages():
    translation = Article(6, "tr", "Mağazamız", ("Girişte rampa vardır.",))
    article = replace(SHOP, translations=(translation,))
    question = "is there wheelchair access to the shop"
    assert find_answers(build_index([DELIVERY, article]), question) == [(article, 1)]


def test_suggest_article_sums_the_probabilities_of_its_passages():
    assert build_ranking(0.2, 0.1).suggest_article() == DELIVERY
    assert build_ranking(0.2).suggest_article() is None
    assert build_ranking().suggest_article() is None


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "cancelled", {"cancel"}),
        ("en", "deliveries", {"delivery"}),
        ("en", "invoce", {"invoice"}),
        ("en", "gift cards", {"gift", "gift_card"}),
        ("en", "Germany", {"europe", "abroad"}),
        ("en", "carpet", set()),
        ("tr", "kitabımı", {"book"}),
        ("tr", "Bakü'ye", {"caucasus", "abroad"}),
        ("tr", "ogrenciyim", {"student"}),
    ],
)
def test_extract_terms_maps_inflections_phrases_and_typos_to_concepts(language, text, expected):
    assert extract_concepts(text, language) == expected


def test_extract_terms_does_not_match_a_phrase_across_clauses():
    assert "deletion" in extract_concepts("close your account", "en")
    assert "deletion" not in extract_concepts("once we close, your account stays", "en")


@pytest.mark.parametrize("path", sorted(LANGUAGE_DIRECTORY.glob("*/help_lexicon.toml")))
def test_each_lexicon_defines_the_same_concepts(path):
    concepts = set().union(*load_lexicon(path.parent.name).concepts.values())
    assert concepts == set().union(*load_lexicon("en").concepts.values())
    assert concepts >= GENERIC_CONCEPTS | TOPIC_CONCEPTS | set(CONCEPT_PATTERNS)
