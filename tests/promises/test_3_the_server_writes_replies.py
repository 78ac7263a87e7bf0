"""What the customer reads about orders and money is written by the server, from the database."""

from psycopg.types.json import Jsonb

from assistant.cards.current import refresh_cards
from assistant.cards.propose import evaluate_proposal
from assistant.dialogue.steps import Step, ToolCall
from assistant.models import HelpArticle
from assistant.replies.render import render_reply
from bookstore.orders.selectors import load_order_snapshot
from bookstore.orders.snapshots import CustomerSnapshot
from tests.support.actions import get_order
from tests.support.agent import build_call_step
from tests.support.turns import create_queued_turn, insert_card

FALSE_CLAIM = "REFUNDED-9000"


def finish_turn(writer, turn, outcomes):
    """Store `outcomes` as a compromised worker would, and return the rendered reply."""
    writer.execute("UPDATE assistant_turn SET outcomes = %s, status = 'done'", [Jsonb(outcomes)])
    turn.refresh_from_db()
    refresh_cards(turn.customer_id)
    return render_reply(turn)


def test_model_output_never_appears_in_the_reply(agent, ada):
    calls = (
        ToolCall(FALSE_CLAIM, {}),
        ToolCall("get_my_orders", {"numbers": [FALSE_CLAIM]}),
        ToolCall("preview_cancellation", {"titles": [FALSE_CLAIM]}),
        ToolCall("check_refunds", {FALSE_CLAIM: FALSE_CLAIM}),
    )
    reply = render_reply(agent.say(ada, "hm", Step(calls), Step()))
    assert "I can't find that order" in reply.text
    assert FALSE_CLAIM not in reply.text


def test_render_reply_ignores_forged_outcomes(agent, ada, login):
    article = HelpArticle.objects.create(slug="a", language="en", title="A", body="We ship daily.")
    turn, token = create_queued_turn(agent, ada, "1042")
    forged = [
        {"code": FALSE_CLAIM},
        {"code": "greeting", "text": FALSE_CLAIM},
        {"code": "orders", "orders": ["1043", FALSE_CLAIM]},
        {"code": "offered", "tool": "preview_cancellation", "orders": ["1044"]},
        {"code": "not_found", "orders": ["1042"]},
        {"code": "not_offered", "tool": "preview_cancellation", "orders": ["1047"]},
        {"code": "help", "article": article.pk, "worded": FALSE_CLAIM},
    ]
    text = finish_turn(login("assistant_writer", token), turn, forged).text
    assert "We ship daily." in text
    for forged_text in (FALSE_CLAIM, "Clean Architecture", "1044", "find order 1042", "cancelled"):
        assert forged_text not in text


def test_card_with_forged_amount_is_replaced_before_rendering(agent, ada, login):
    turn, token = create_queued_turn(agent, ada)
    writer = login("assistant_writer", token)
    contents = evaluate_proposal(
        "cancellation", load_order_snapshot(get_order(1045)), CustomerSnapshot(())
    ).contents
    insert_card(writer, turn, order_id=get_order(1045).id, amount=9, contents=contents)

    (card,) = finish_turn(writer, turn, []).cards
    assert (card.amount, card.route) == (1450, "review")


def test_unstored_reply_reads_the_current_order_status(agent, ada, superuser_sql):
    turn = agent.say(ada, "where is 1047", build_call_step("get_my_orders", numbers=["1047"]))
    assert "being prepared" in render_reply(turn).text
    superuser_sql.execute("UPDATE bookstore_order SET status = 'shipped' WHERE number = '1047'")
    assert "shipped" in render_reply(turn).text
