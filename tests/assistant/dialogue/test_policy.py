from dataclasses import replace

import pytest

from assistant.dialogue.commands import Intent, ToolName
from assistant.dialogue.policy import conclude_turn, decide_turn
from assistant.dialogue.state import Memory
from tests.assistant.dialogue.builders import build_command as command
from tests.assistant.dialogue.builders import build_reference as reference
from tests.assistant.dialogue.builders import build_state as state
from tests.assistant.dialogue.builders import describe_decision

CANCELLATION_OPEN = state(cards=[("cancellation", "1048")], intent="cancel", focus=["1048"])
ADDRESS_OPEN = state(cards=[("address", "1048")], intent="change_address", focus=["1048"])
EMMA_OPEN = state(
    cards=[("item_cancellation", "1047", {"Emma": 1})],
    intent="cancel",
    focus=["1047"],
    titles=["Emma"],
)
TWO_BOOKS_OPEN = state(
    cards=[("item_cancellation", "1047", {"Emma": 1, "Persuasion": 1})],
    intent="cancel",
    focus=["1047"],
)
PROBLEM_OPEN = state(
    cards=[("problem", "1044", {"1984": 1})], intent="damaged", focus=["1044"], titles=["1984"]
)
REQUEST_SENT = state(sent=["1047"], intent="cancel", focus=["1047"])
NOT_EMMA = reference("title", "Emma", role="excluded")
AUSTEN = reference("title", "Emma", "Persuasion")

SELECTION_CASES = {
    "number": (state(), command("cancel", "1048"), ["preview_cancellation 1048"]),
    "only book of an order": (
        state(),
        command("cancel", "Foundation"),
        ["preview_cancellation 1048"],
    ),
    "one book of several": (
        state(),
        command("cancel", "Emma"),
        ["preview_cancellation 1047 Emma*1"],
    ),
    "order named by a book": (
        state(),
        command("cancel", "Emma", "whole"),
        ["preview_cancellation 1047"],
    ),
    "copies to remove": (
        state(),
        command("cancel", reference("title", "Çalıkuşu", quantity=1)),
        ["preview_cancellation 1047 Çalıkuşu*1"],
    ),
    "copies to keep": (
        state(),
        command("cancel", reference("title", "Çalıkuşu", kept_quantity=1)),
        ["preview_cancellation 1047 Çalıkuşu*2"],
    ),
    "copies without a title": (
        state(),
        command("cancel", reference("copies", quantity=2)),
        ["preview_cancellation 1047 Çalıkuşu*2"],
    ),
    "duplicate copies": (
        state(),
        command("cancel", "duplicate"),
        ["preview_cancellation 1047 Çalıkuşu*2"],
    ),
    "rest of an order": (
        state(),
        command("cancel", "rest", NOT_EMMA),
        ["preview_cancellation 1047 Persuasion*1 Çalıkuşu*3"],
    ),
    "pre-order line": (
        state(),
        command("cancel", "preorder"),
        ["preview_cancellation 1045 Winter Light*1"],
    ),
    "half-shipped order": (
        state(),
        command("cancel", "1045"),
        ["preview_cancellation 1045 Winter Light*1"],
    ),
    "latest": (state(), command("cancel", "latest"), ["preview_cancellation 1048"]),
    "every order but one": (
        state(["1048", "1047", "1046"]),
        command("cancel", "every", reference("order", "1047", role="excluded")),
        ["preview_cancellation 1048 1046"],
    ),
    "two orders in one call": (
        state(),
        command("cancel", "1048", "1047"),
        ["preview_cancellation 1048 1047"],
    ),
    "single eligible order": (
        state(["1048", "1046", "1044"]),
        command("cancel"),
        ["preview_cancellation 1048"],
    ),
    "order policy narrows the choice": (
        state(refusals=[(ToolName.START_RETURN, "1044")]),
        command("return"),
        ["start_return 1045 Middlemarch*1"],
    ),
    "several eligible orders": (state(), command("cancel"), ["ask which_order 1048 1047 1045"]),
    "author of two books": (state(), command("cancel", AUSTEN), ["ask which_book Emma Persuasion"]),
    "all books by an author": (
        state(),
        command("cancel", AUSTEN, "all"),
        ["preview_cancellation 1047 Emma*1 Persuasion*1"],
    ),
    "unnamed book": (
        state(["1047"]),
        command("cancel", "some"),
        ["ask which_book Emma Persuasion Çalıkuşu"],
    ),
    "unknown number": (state(["1048"]), command("cancel", "9999"), ["preview_cancellation 9999"]),
    "unknown title": (
        state(["1048"]),
        command("cancel", "title"),
        ["say book_not_ordered", "ask which_order 1048", "escalate"],
    ),
    "unknown exclusion": (
        state(["1048", "1047"]),
        command("cancel", "every", reference("title", role="excluded")),
        ["ask which_order 1048 1047"],
    ),
    "unmatched date": (state(["1048"]), command("cancel", "matching"), ["ask which_order 1048"]),
    "mention beside a name": (
        state(),
        command("cancel", "1048", reference("title", "Emma", role="mentioned")),
        ["preview_cancellation 1048"],
    ),
    "mention alone": (
        state(),
        command("cancel", reference("title", "Emma", role="mentioned")),
        ["preview_cancellation 1047 Emma*1"],
    ),
    "guest": (state([]), command("cancel"), ["preview_cancellation"]),
    "unsure intent": (
        state(),
        command("cancel", "1048", confidence=0.3),
        ["ask confirm_intent 1048", "escalate"],
    ),
    "unsure selection": (
        state(),
        command("cancel", "1048", selection_confidence=0.4),
        ["ask confirm_intent 1048", "escalate"],
    ),
}
ORDER_STATE_CASES = {
    "money back, unshipped": (
        state(),
        command("money_back", "1048"),
        ["preview_cancellation 1048"],
    ),
    "money back, delivered": (state(), command("money_back", "1044"), ["start_return 1044"]),
    "money back, overdue": (
        state(overdue=["1046"]),
        command("money_back", "1046"),
        ["report_problem not_received 1046 refund"],
    ),
    "money back, refunded": (state(), command("money_back", "1043"), ["check_refunds status 1043"]),
    "late, in time": (state(), command("not_arrived", "1046"), ["get_my_orders arrival 1046"]),
    "late, overdue": (
        state(overdue=["1046"]),
        command("not_arrived"),
        ["get_my_orders arrival 1046", "report_problem not_received 1046"],
    ),
    "missing, in another parcel": (
        state(),
        command("missing_item", "Winter Light"),
        ["get_my_orders status 1045 Winter Light"],
    ),
    "damaged, focus not delivered": (
        state(["1046", "1044"], focus=["1046"]),
        command("damaged", remedy="replacement"),
        ["report_problem damaged 1044 replacement"],
    ),
    "arrival of the rest": (
        state(),
        command("order_arrival", "rest"),
        ["get_my_orders arrival 1045 Winter Light"],
    ),
    "refund amount is no order total": (
        state(),
        command("refund_amount", reference("matching", "1044")),
        ["check_refunds amount 1043"],
    ),
    "only book of a complaint": (
        state(),
        command("wrong_item", reference("title", "Middlemarch", role="excluded")),
        ["report_problem wrong 1045 Middlemarch*1"],
    ),
    "double charge": (state(), command("human_task", "1048"), ["ask_human"]),
    "recommendation": (state(), command("book_similar", "Sapiens"), ["find_books similar"]),
}
FOLLOW_UP_CASES = {
    "address of the other one is another order's": (
        state(["1047", "1046"], intent="order_status", focus=["1047"], titles=["Emma"]),
        command("change_address", "other"),
        ["change_address 1046"],
    ),
    "order focus": (
        state(focus=["1046"]),
        command("order_carrier"),
        ["get_my_orders carrier 1046"],
    ),
    "ineligible focus is kept": (
        state(["1048", "1046"], focus=["1046"]),
        command("cancel"),
        ["preview_cancellation 1046"],
    ),
    "book focus": (
        state(focus=["1047"], titles=["Emma"]),
        command("cancel"),
        ["preview_cancellation 1047 Emma*1"],
    ),
    "same question, other order": (
        state(intent="order_total", focus=["1046"]),
        command("select", "1044"),
        ["get_my_orders total 1044"],
    ),
    "article focus": (
        state(intent="help", article=7),
        command("help_follow_up"),
        ["search_help 7"],
    ),
    "new help question": (state(intent="help", article=7), command("help"), ["search_help"]),
    "help topic": (state(intent="return"), command("help"), ["search_help return"]),
    "product focus": (
        state(intent="book_details", sku="B-1"),
        command("book_similar"),
        ["find_books similar B-1"],
    ),
    "yes does not confirm a card": (CANCELLATION_OPEN, command("yes"), ["say use_button"]),
    "yes after a miss": (state(miss_count=1), command("yes"), ["ask_human"]),
}
REPAIR_CASES = {
    "change of mind": (
        CANCELLATION_OPEN,
        command("keep"),
        ["close cancellation 1048", "say nothing_changed"],
    ),
    "never mind": (ADDRESS_OPEN, command("abandon"), ["close address 1048", "say nothing_changed"]),
    "keep another order": (CANCELLATION_OPEN, command("keep", "1047"), ["say nothing_changed"]),
    "keep one book of the card": (
        TWO_BOOKS_OPEN,
        command("keep", "Emma"),
        ["close item_cancellation 1047", "preview_cancellation 1047 Persuasion*1"],
    ),
    "keep after sending": (REQUEST_SENT, command("keep"), ["withdraw_request 1047"]),
    "never mind after sending": (REQUEST_SENT, command("abandon"), ["withdraw_request 1047"]),
    "no after sending": (REQUEST_SENT, command("no"), ["say nothing_changed"]),
    "keep after execution": (
        state(intent="cancel", focus=["1043"]),
        command("keep"),
        ["ask_human", "say already_done"],
    ),
    "keep some copies of the card": (
        state(
            cards=[("item_cancellation", "1047", {"Çalıkuşu": 3})],
            intent="cancel",
            focus=["1047"],
            titles=["Çalıkuşu"],
        ),
        command("keep", reference("copies", kept_quantity=1)),
        ["close item_cancellation 1047", "preview_cancellation 1047 Çalıkuşu*2"],
    ),
    "kept book closes its card": (
        replace(CANCELLATION_OPEN, memory=Memory()),
        command("cancel", "Emma", reference("title", "Foundation", role="excluded")),
        ["close cancellation 1048", "preview_cancellation 1047 Emma*1"],
    ),
    "corrected number": (
        CANCELLATION_OPEN,
        command("select", "1047"),
        ["close cancellation 1048", "preview_cancellation 1047"],
    ),
    "added number": (
        CANCELLATION_OPEN,
        command("select", "1047", relation="addition"),
        ["preview_cancellation 1047"],
    ),
    "corrected book": (
        EMMA_OPEN,
        command("select", "Persuasion"),
        ["close item_cancellation 1047", "preview_cancellation 1047 Persuasion*1"],
    ),
    "added book": (
        EMMA_OPEN,
        command("select", "Persuasion", relation="addition"),
        ["close item_cancellation 1047", "preview_cancellation 1047 Emma*1 Persuasion*1"],
    ),
    "other action on the order": (
        ADDRESS_OPEN,
        command("cancel"),
        ["close address 1048", "preview_cancellation 1048"],
    ),
    "address beside a removed book": (
        EMMA_OPEN,
        command("change_address"),
        ["change_address 1047"],
    ),
    "remedy": (
        PROBLEM_OPEN,
        command("select", remedy="refund"),
        ["close problem 1044", "report_problem damaged 1044 1984*1 refund"],
    ),
    "misunderstood": (
        CANCELLATION_OPEN,
        command("misunderstood"),
        ["close cancellation 1048", "say apology"],
    ),
    "unsure read": (
        state(),
        command("order_status", "1046", confidence=0.3),
        ["get_my_orders status 1046", "escalate"],
    ),
}
WHICH_BOOK = ["ask which_book Emma Persuasion Çalıkuşu"]
UNCERTAINTY_CASES = {
    "remedy without a problem card": (
        ADDRESS_OPEN,
        command("select", remedy="refund"),
        ["say use_button"],
    ),
    "unsure request for another action closes the order's card": (
        ADDRESS_OPEN,
        command("cancel", confidence=0.55),
        ["close address 1048", "ask confirm_intent 1048", "escalate"],
    ),
    "unsure correction closes the card that it corrects": (
        CANCELLATION_OPEN,
        command("select", "Emma", selection_confidence=0.5),
        ["close cancellation 1048", "ask confirm_intent 1047", "escalate"],
    ),
    "excluding a whole order selects no other order": (
        state(["1048", "1047"]),
        command("cancel", reference("title", "Foundation", role="excluded")),
        ["ask confirm_intent 1048", "escalate"],
    ),
    "book named only in passing": (
        state(),
        command("damaged", reference("title", "1984", role="mentioned"), confidence=0.7),
        ["ask confirm_intent 1044", "escalate"],
    ),
    "mentioned book that is not eligible is not replaced by another": (
        state(["1046", "1044"]),
        command("return", reference("title", "Sapiens", role="mentioned")),
        ["start_return 1046"],
    ),
    "unsure change of mind leaves a problem card open": (
        PROBLEM_OPEN,
        command("abandon", confidence=0.3),
        ["say use_button", "escalate"],
    ),
    "postcode typed after an address card": (
        ADDRESS_OPEN,
        command("change_address", "26130"),
        ["say use_button"],
    ),
    "author beside a title": (
        state(),
        command("cancel", AUSTEN, "Emma"),
        ["preview_cancellation 1047 Emma*1"],
    ),
    "order named by a book, with an exclusion": (
        state(),
        command("cancel", "Persuasion", "whole", NOT_EMMA),
        ["preview_cancellation 1047 Persuasion*1 Çalıkuşu*3"],
    ),
    "order with a mentioned book": (
        state(),
        command("cancel", "1047", reference("title", "Emma", role="mentioned")),
        WHICH_BOOK,
    ),
    "order with an unknown exclusion": (
        state(),
        command("cancel", "1047", reference("title", role="excluded")),
        WHICH_BOOK,
    ),
    "quantity above the ordered copies": (
        state(),
        command("cancel", reference("title", "Çalıkuşu", quantity=4)),
        ["ask which_book Çalıkuşu"],
    ),
    "count without a title": (
        state(["1047"], focus=["1047"], titles=["Çalıkuşu"]),
        command("cancel", reference("copies", quantity=2), confidence=0.8),
        ["ask confirm_intent 1047", "escalate"],
    ),
    "remedy with an uncertain intent": (
        PROBLEM_OPEN,
        command("keep", remedy="replacement", confidence=0.5),
        ["close problem 1044", "report_problem damaged 1044 1984*1 replacement"],
    ),
    "uncertain book to keep": (
        TWO_BOOKS_OPEN,
        command("keep", "Emma", confidence=0.4),
        ["close item_cancellation 1047", "ask confirm_intent 1047", "escalate"],
    ),
    "rest of the card is kept": (
        TWO_BOOKS_OPEN,
        command("keep", "Emma", reference("rest", role="excluded")),
        ["close item_cancellation 1047", "preview_cancellation 1047 Emma*1"],
    ),
    "missing book of a split order": (
        state(),
        command("missing_item", reference("title", "Middlemarch", "Winter Light")),
        ["ask which_book Middlemarch Winter Light"],
    ),
    "report or status question": (
        state(),
        command("not_received", "1044", confidence=0.7, alternative_intent="order_status"),
        ["get_my_orders status 1044", "ask confirm_intent 1044", "escalate"],
    ),
    "nothing to undo": (state(), command("abandon", confidence=0.3), ["search_help", "escalate"]),
    "two read-only intents": (
        state(),
        command("refund_status", "1043", alternative_intent="help"),
        ["check_refunds status 1043", "search_help"],
    ),
    "alternative opens no card": (
        state(overdue=["1046"]),
        command("help", "1046", alternative_intent="not_arrived"),
        ["search_help", "get_my_orders arrival 1046"],
    ),
    "alternative is not read-only": (
        state(),
        command("order_status", "1048", alternative_intent="cancel"),
        ["get_my_orders status 1048"],
    ),
    "no alternative beside a card": (
        state(),
        command("cancel", "1048", alternative_intent="help"),
        ["preview_cancellation 1048"],
    ),
}

CASES = SELECTION_CASES | ORDER_STATE_CASES | FOLLOW_UP_CASES | REPAIR_CASES | UNCERTAINTY_CASES


@pytest.mark.parametrize(("initial", "given", "expected"), CASES.values(), ids=CASES)
def test_decide_turn_returns_expected_effects(initial, given, expected):
    assert describe_decision(decide_turn(initial, [given])) == expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (command("cancel"), command("select", "1048"), ["preview_cancellation 1048"]),
        (command("cancel"), command("select", "second"), ["preview_cancellation 1047"]),
        (
            command("cancel"),
            command("select", reference("copies", quantity=5)),
            ["preview_cancellation 1047"],
        ),
        (command("cancel"), command("abandon"), ["say nothing_changed"]),
        (command("cancel"), command("order_total", "1046"), ["get_my_orders total 1046"]),
        (
            command("cancel", AUSTEN),
            command("select", "second"),
            ["preview_cancellation 1047 Persuasion*1"],
        ),
        (
            command("cancel", AUSTEN),
            command("select", "both"),
            ["preview_cancellation 1047 Emma*1 Persuasion*1"],
        ),
        (command("cancel", "1048", confidence=0.3), command("yes"), ["preview_cancellation 1048"]),
        (command("cancel", "1048", confidence=0.3), command("no"), ["say nothing_changed"]),
        (command("return", "1048"), command("yes"), ["preview_cancellation 1048"]),
    ],
)
def test_decide_turn_completes_the_pending_question(first, second, expected):
    stored = decide_turn(state(), [first]).memory.model_dump_json()
    next_state = replace(state(), memory=Memory.model_validate_json(stored))
    assert describe_decision(decide_turn(next_state, [second])) == expected


@pytest.mark.parametrize(
    ("number", "expected"),
    [
        ("1048", ["preview_cancellation 1048"]),
        ("1046", ["preview_cancellation 1046", "get_my_orders arrival 1046"]),
    ],
)
def test_decide_turn_runs_a_fallback_only_without_a_card(number, expected):
    commands = [command("cancel", number), command("order_arrival", is_fallback=True)]
    assert describe_decision(decide_turn(state(), commands)) == expected


@pytest.mark.parametrize("intent", Intent)
@pytest.mark.parametrize("initial", [state(), state([]), CANCELLATION_OPEN, REQUEST_SENT])
def test_decide_turn_answers_every_intent(initial, intent):
    decision = decide_turn(initial, [command(intent)])
    assert decision.calls or decision.small_talk or decision.question


@pytest.mark.parametrize("intent", Intent)
def test_decide_turn_opens_no_card_when_unsure(intent):
    initial = state(["1048", "1044"], intent="cancel", focus=["1048"])
    for number in ("1048", "1044"):
        decision = decide_turn(initial, [command(intent, number, confidence=0.2)])
        proposals = {ToolName.PREVIEW_CANCELLATION: "1048", ToolName.CHANGE_ADDRESS: "1048"}
        proposals |= {ToolName.START_RETURN: "1044", ToolName.REPORT_PROBLEM: "1044"}
        assert all(proposals.get(call.tool) != number for call in decision.calls)


def test_decide_turn_marks_the_alternative_and_keeps_the_focus():
    decision = decide_turn(
        state(), [command("order_status", "1046", alternative_intent="book_details")]
    )
    assert [call.is_supplementary for call in decision.calls] == [False, True]
    assert (decision.memory.intent, decision.memory.numbers) == (Intent.ORDER_STATUS, ("1046",))


def play_turns(*turns):
    current, conclusions = state(), []
    for intent, reply, found_nothing in turns:
        decision = decide_turn(current, [command(intent)])
        conclusions.append(conclude_turn(current, decision, reply, found_nothing=found_nothing))
        current = replace(current, memory=conclusions[-1].memory)
    return conclusions


def test_conclude_turn_offers_a_person_on_the_second_consecutive_miss():
    conclusions = play_turns(
        ("unrelated", "a", False),
        ("help", "b", False),
        ("help", "c", True),
        ("misunderstood", "d", False),
    )
    assert [c.should_offer_person for c in conclusions] == [False, False, False, True]


def test_conclude_turn_counts_repeated_replies():
    conclusions = play_turns(*[("order_arrival", "same", False)] * 3)
    assert [c.memory.repeat_count for c in conclusions] == [0, 1, 2]
    assert [c.should_offer_person for c in conclusions] == [False, False, True]


@pytest.mark.parametrize(
    ("initial", "expected"),
    [
        (state(), "start"),
        (CANCELLATION_OPEN, "cancellation"),
        (ADDRESS_OPEN, "card"),
        (REQUEST_SENT, "request"),
        (state(intent="cancel", focus=["1046"]), "order"),
        (state(intent="help"), "help"),
    ],
)
def test_context_summarizes_the_state(initial, expected):
    assert initial.context == expected
