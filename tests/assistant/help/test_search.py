import threading
from dataclasses import replace

import pytest

from assistant.help import demo, encoder, search
from assistant.help.passages import PLACEHOLDER, render_body, split_paragraphs
from assistant.help.ranking import PassageIndex
from assistant.languages import LANGUAGES, read_language_file
from assistant.models import HelpArticle
from assistant.replies.render import render_reply
from tests.support.agent import build_call_step


@pytest.fixture(autouse=True)
def articles(db, monkeypatch):
    encoder.install_model()
    monkeypatch.setattr(search, "WAIT_FOR_VECTORS_SECONDS", None)
    demo.seed_articles()


def find_passage(question, language="en"):
    hit = search.search_articles(question, language)
    return hit and (HelpArticle.objects.get(id=hit.article).slug, hit.passage)


def add_article(language="en"):
    title, text = "Signed copies", "Authors sign books for us in May."
    return HelpArticle.objects.create(slug="signed", language=language, title=title, body=text)


@pytest.mark.parametrize(
    ("language", "question", "expected"),
    [
        ("en", "shiping fee?", ("delivery-options", 0)),
        ("en", "why does support have to approve my cancellation", ("cancelling", 1)),
        ("en", "can i remove a single book from the order", ("cancelling", 2)),
        ("tr", "KARGO ÜCRETİ NE KADAR", ("delivery-options", 0)),
        ("tr", "para iadesi kac gunde yatar", ("refund-times", 0)),
        ("en", "do you have a loyalty programme", None),
        ("en", "?!", None),
    ],
)
def test_search_returns_the_matching_passage_or_none(language, question, expected):
    assert find_passage(question, language) == expected


@pytest.mark.parametrize(
    ("language", "question"),
    [("en", "how long does it take to boil an egg"), ("tr", "uçak bileti ne kadar")],
)
def test_search_quotes_nothing_for_an_unrelated_question(language, question):
    hit = search.search_articles(question, language)
    assert hit is None or hit.passages == ()


def test_reply_has_the_passage_with_policy_values_and_a_link(agent, ada, settings):
    settings.POLICY = replace(settings.POLICY, return_days=21)
    [part] = render_reply(
        agent.say(ada, "What is the return policy?", build_call_step("search_help"))
    ).parts
    assert part.text.startswith("You can return a book within 21 days")
    assert part.link.path == "/help/en/returns/"


def test_reply_quotes_two_articles_that_are_equally_probable(agent, ada):
    HelpArticle.objects.all().delete()
    bodies = {"autumn": "Gift wrapping costs 20 TRY.", "spring": "Gift wrapping costs 30 TRY."}
    for slug, body in bodies.items():
        HelpArticle.objects.create(slug=slug, language="en", title="Gift wrapping", body=body)
    turn = agent.say(ada, "How much is gift wrapping?", build_call_step("search_help"))
    assert {part.link.path: part.text for part in render_reply(turn).parts} == {
        f"/help/en/{slug}/": body for slug, body in bodies.items()
    }


def test_no_match_offers_a_person(agent, ada):
    turn = agent.say(ada, "do you have a loyalty programme", build_call_step("search_help"))
    assert turn.outcomes[0]["code"] == "no_help"
    assert render_reply(turn).shows_fallback_links


def test_near_miss_is_linked_but_not_quoted(agent, ada, monkeypatch):
    monkeypatch.setattr("assistant.help.ranking.ANSWER_PROBABILITY", 1)
    turn = agent.say(ada, "how do i place an order", build_call_step("search_help"))
    [part] = render_reply(turn).parts
    assert part.text.startswith("I don't know")
    assert part.link.path == "/help/en/placing-an-order/"


def test_edit_applies_to_the_next_search():
    assert find_passage("signed copies") != ("signed", 0)
    article = add_article()
    assert find_passage("signed copies") == ("signed", 0)
    article.published = False
    article.save()
    assert find_passage("signed copies") != ("signed", 0)


def test_untranslated_article_is_found_in_another_language():
    add_article()
    assert find_passage("signed copies", "tr") == ("signed", 0)
    hit = search.search_articles("iade koşulları", "tr")
    assert HelpArticle.objects.get(id=hit.article).language == "tr"


def test_search_is_lexical_while_articles_are_being_encoded(monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(search, "WAIT_FOR_VECTORS_SECONDS", 0)
    monkeypatch.setattr(PassageIndex, "encode_articles", lambda index: release.wait())
    assert find_passage("newsletter unsubscribe") == ("newsletter", 0)
    assert find_passage("loyalty programme") is None
    release.set()


def test_demo_articles_exist_in_both_languages_without_unresolved_placeholders():
    en, tr = (
        {
            article.slug: len(split_paragraphs(article.body))
            for article in HelpArticle.objects.filter(language=code)
        }
        for code in ("en", "tr")
    )
    assert en == tr
    assert not any(
        PLACEHOLDER.search(render_body(article)) for article in HelpArticle.objects.all()
    )


def test_every_served_language_is_registered_with_a_lexicon(settings):
    assert {language.code for language in LANGUAGES} == dict(settings.LANGUAGES).keys()
    assert all(read_language_file(language.code, "help_lexicon.toml") for language in LANGUAGES)
