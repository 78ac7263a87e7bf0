import json

import pytest

from assistant.models import HelpArticle
from assistant.replies.render import render_reply

QUESTION = "How long do I have to return a book?"
PASSAGE = "You can return a book within 14 days."


@pytest.fixture(autouse=True)
def article(db):
    HelpArticle.objects.create(slug="returns", language="en", title=QUESTION, body=PASSAGE)


def build_response(answer):
    return {"content": json.dumps({"answer": answer})}


def get_parts(turn):
    return [(bool(part.ai_label), part.text) for part in render_reply(turn).parts]


def test_passage_is_not_rephrased_by_default(run_turn):
    assert get_parts(run_turn(QUESTION, "return policy")) == [(False, PASSAGE)]


def test_rephrased_answer_is_labelled_and_precedes_the_passage(run_turn, settings):
    settings.WORD_HELP_ANSWERS = True
    turn = run_turn(QUESTION, "return policy", build_response("You have 14 days."))
    assert get_parts(turn) == [(True, "You have 14 days."), (False, PASSAGE)]
    assert turn.output_tokens == 10


@pytest.mark.parametrize(
    "response",
    [
        build_response("You have 30 days."),
        build_response("See https://books.example/returns"),
        build_response(["14 days"]),
        {"content": '{"answer": "You have'},
        {"error": "out of memory"},
    ],
)
def test_invalid_rephrasing_leaves_only_the_passage(run_turn, settings, response):
    settings.WORD_HELP_ANSWERS = True
    assert get_parts(run_turn(QUESTION, "return policy", response)) == [(False, PASSAGE)]
