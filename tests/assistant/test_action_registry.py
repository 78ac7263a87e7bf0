import pytest
from django.template.loader import get_template

from assistant.cards.handlers import get_handler, get_handlers
from assistant.cards.kinds import find_kind_by_tool, get_kind, get_kinds
from bookstore.core.action_kinds import REVIEWED_KINDS, ActionKind
from bookstore.orders.services.review_requests import get_review_handler
from tests.support.actions import create_card


def test_every_kind_has_a_proposal_half_and_an_execution_half():
    assert list(get_kinds()) == list(get_handlers()) == ActionKind.values


@pytest.mark.parametrize("kind", ActionKind)
def test_every_kind_has_a_template(kind):
    assert get_template(kind.template).template.source.startswith("{% extends layout %}")


@pytest.mark.parametrize("kind", REVIEWED_KINDS)
def test_every_reviewed_kind_has_a_review_handler_and_mail_texts(kind):
    assert get_review_handler(kind).code == kind
    for name in ("opened", "declined", "withdrawn"):
        partial = get_template(f"{kind.template}#mail_{name}")
        assert "1042" in partial.render({"order": {"number": "1042"}})


@pytest.mark.parametrize("get_definition", [get_kind, get_handler, get_review_handler])
def test_an_unknown_kind_raises(get_definition):
    with pytest.raises(KeyError, match="refund"):
        get_definition("refund")


def test_an_unknown_kind_issues_no_card(ada):
    with pytest.raises(KeyError):
        create_card(ada, 1042, "refund")
    assert not ada.customer.cards.exists()


def test_find_kind_by_tool_returns_none_for_a_read_tool():
    assert find_kind_by_tool("start_return").code == "return"
    assert find_kind_by_tool("get_my_orders") is None
