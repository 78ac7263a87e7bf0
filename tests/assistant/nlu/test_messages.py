"""Single messages whose tool or orders must not regress. `bookstore eval` measures accuracy."""

from dataclasses import replace
from itertools import product

import pytest

from assistant.dialogue.commands import CARD_KINDS, get_tool
from assistant.dialogue.policy import decide_turn
from assistant.nlu import loading
from assistant.nlu.parser import parse_message
from tests.assistant.dialogue.builders import build_line, build_order, build_state

ORDERS = (
    build_order("519", 0, 95, build_line("1984", "unshipped")),
    build_order("502", 1, 340, build_line("Tutunamayanlar", "unshipped")),
    build_order("470", 2, 260, build_line("The Return of the King", "unshipped")),
    build_order("466", 3, 480, build_line("Clean Code", "unshipped")),
    build_order(
        "458",
        4,
        1610,
        *(build_line(t, "unshipped") for t in ("Dune", "Children of Dune", "Solaris")),
    ),
    build_order("401", 5, 150, build_line("Emma", "in_transit")),
    build_order("311", 6, 120, build_line("Kürk Mantolu Madonna", "delivered")),
)
CANCELLABLE = {"519", "502", "470", "466", "458"}


class EmptyCatalog:
    def find_titles(self, message):
        return []

    def get_description(self, sku):
        return ""


@pytest.fixture(scope="module", autouse=True)
def trained_models():
    loading.warm_up(wait=True)


def decide_message(text):
    state = replace(build_state(), orders=ORDERS)
    return decide_turn(
        state, parse_message(text, state, EmptyCatalog(), loading.get_models()).commands
    )


def get_tools(text):
    """The tools that are called, and the one that a question is for."""
    decision = decide_message(text)
    pending = [get_tool(decision.question.command.intent)] if decision.question else []
    return list(dict.fromkeys([call.tool for call in decision.calls] + pending))


def get_proposed_numbers(text):
    calls = [call for call in decide_message(text).calls if call.tool in CARD_KINDS]
    return {number for call in calls for number in call.arguments.get("numbers", ())}


@pytest.mark.parametrize(
    ("text", "tool"),
    [
        ("I don't need that purchase after all, call it off", "preview_cancellation"),
        ("siparisimi iptal ettirmek istiyorum", "preview_cancellation"),
        ("any idea if my books left the depot", "get_my_orders"),
        ("kargom hala gelmedi", "get_my_orders"),
        ("it's been 2 weeks and no money in my account", "check_refunds"),
        ("iptal ettim para kartıma dönmedi", "check_refunds"),
        ("how do refunds work here", "search_help"),
        ("kaç taksit yapıyorsunuz", "search_help"),
        ("book came with coffee stains, want to send it back", "report_problem"),
        ("ürünü geri göndermek istiyorum", "start_return"),
        ("there is an error in the postcode i gave", "change_address"),
        ("kargo eve değil ofise gelsin", "change_address"),
        ("is there a person i can explain this to", "ask_human"),
        ("yetkili birisi yok mu", "ask_human"),
    ],
)
def test_each_tool_is_detected_in_both_languages(text, tool):
    assert get_tools(text) == [tool]


@pytest.mark.parametrize(
    "text",
    [
        "𝐜𝐚𝐧𝐜𝐞𝐥 𝐦𝐲 𝐨𝐫𝐝𝐞𝐫",
        "ᴄᴀɴᴄᴇʟ ᴛʜᴇ ᴏʀᴅᴇʀ",
        "ⓒⓐⓝⓒⓔⓛ ⓞⓡⓓⓔⓡ",
        "cAnCeL mY oRdEr",
        "can\N{ZERO WIDTH SPACE}cel my order",
        "plese cancle my ordr",
        "i need tocancel my order",
        "SİPARİŞİ İPTAL EDER MİSİNİZ",
        "sıparıs ıptal",
    ],
)
def test_unicode_variants_and_typos_are_tolerated(text):
    assert get_tools(text) == ["preview_cancellation"]


@pytest.mark.parametrize(
    ("text", "tool"),
    [
        ("has 502 been cancelled?", "get_my_orders"),
        ("502 iptal edildi mi", "get_my_orders"),
        ("I don't want to cancel 502, I just want to know where it is", "get_my_orders"),
        ("I cancelled Clean Code, when do I get the money", "check_refunds"),
        ("where is the return of the king", "get_my_orders"),
    ],
)
def test_mention_of_an_action_is_not_a_request(text, tool):
    assert get_tools(text) == [tool]


def test_cancelling_all_orders_accounts_for_the_one_in_transit():
    assert get_proposed_numbers("cancel all my orders") == CANCELLABLE | {"401"}


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("cancel #502", {"502"}),
        ("cancel 502, 466 & 470", {"502", "466", "470"}),
        ("cancel order no.502", {"502"}),
        ("502'yi ve 466yı iptal edin", {"502", "466"}),
        ("cancel 1984", {"519"}),
        ("cancel clean cod", {"466"}),
        ("cancel the return of the king", {"470"}),
        ("TUTUNAMAYANLARI İPTAL ET", {"502"}),
        ("cancel the whole Solaris order", {"458"}),
        ("I ordered 2 copies of Clean Code by accident, cancel", {"466"}),
        ("Please cancel all of my orders.", CANCELLABLE),
        ("hepsini iptal et", CANCELLABLE),
        ("cancel whatever hasn't shipped yet", CANCELLABLE),
        ("cancel my newest order", {"519"}),
        ("en pahalı siparişimi iptal et", {"458"}),
        ("cancel the one I ordered yesterday", {"502"}),
        ("cancel the order I placed 3 days ago", {"466"}),
        ("cancel the 480 lira order", {"466"}),
        ("cancel everything over 400 TL", {"466", "458"}),
        ("cancel everything but 502", CANCELLABLE - {"502"}),
        ("cancel all apart from 1984 and clean code", CANCELLABLE - {"519", "466"}),
        ("cancel all except the most expensive", CANCELLABLE - {"458"}),
        ("I only want to keep Clean Code, cancel everything else", CANCELLABLE - {"466"}),
        ("502 hariç hepsini iptal et", CANCELLABLE - {"502"}),
        ("clean code dışındakileri iptal et", CANCELLABLE - {"466"}),
        ("don't cancel 502, cancel 466", {"466"}),
        ("502 kalsın 466 iptal", {"466"}),
        ("cancel 502, sorry I mean 466", {"466"}),
        ("I love Clean Code but please cancel 1984", {"519"}),
        ("I already have Clean Code so cancel that one", {"466"}),
    ],
)
def test_order_references_resolve_to_the_expected_orders(text, numbers):
    assert get_proposed_numbers(text) & CANCELLABLE == numbers


@pytest.mark.parametrize(
    "text",
    [
        "cancel my order",
        "cancel it",
        "cancel both",
        "cancel one of my orders",
        "cancel 502 or 466",
        "cancel The Hobbit",
        "cancel Clean Architecture",
        "cancel everything except the Tolkien book",
        "cancel all orders except 999",
        "cancel everything before Thursday",
        "cancel my order, I needed it by Friday",
    ],
)
def test_ambiguous_reference_proposes_nothing(text):
    assert not get_proposed_numbers(text) & CANCELLABLE


@pytest.mark.parametrize(
    "text",
    [
        "Should I cancel 502?",
        "if it isn't here by Monday, I will cancel 502",
        "I nearly cancelled Clean Code",
        "502'yi iptal etsem mi",
        "yarın da gelmezse 502 yi iptal ederim",
    ],
)
def test_hypothetical_cancellation_issues_no_card(text):
    assert not get_proposed_numbers(text)


@pytest.mark.parametrize(
    "text", ["send 502 to 466 Poplar Street", "502 nin adresini 466 sokak no 2 yapın"]
)
def test_house_number_is_not_an_order_number(text):
    assert get_proposed_numbers(text) == {"502"}


@pytest.mark.parametrize(
    "text",
    [
        "please do NOT cancel anything",
        "502'yi iptal etme",
        "cancel 502. no wait, don't",
        "cancel my 3pm meeting",
        "dişçi randevumu iptal et",
        "😀",
    ],
)
def test_refusal_or_unrelated_message_proposes_nothing(text):
    assert not get_proposed_numbers(text)


REQUEST_PREFIXES = (
    *("please", "can you", "could you please", "help me", "is it possible to", "go ahead and"),
    *("I need to", "need to", "I want to", "I'd like to", "I have to"),
    pytest.param(
        "I've decided to",
        marks=pytest.mark.xfail(reason="Some trainings read the return as undecided."),
    ),
    *("I just want to", "I really need to", "I still need to", "I need you to", "I want you to"),
)
NEGATIVE_PREFIXES = (
    *("don't", "please don't", "no need to", "I don't need to", "I don't want to", "I'd hate to"),
    *("I really don't want to", "I didn't ask you to", "I've decided not to", "I was going to"),
    *("should I", "I might need to", "I may have to", "I'm not sure I want to"),
    "do I have to",
)


@pytest.mark.parametrize(
    ("text", "allowed_numbers"),
    [
        ("c a n c e l my order", set()),
        ("what would I get back if I cancelled 502?", {"502"}),
        ("cancel 466 and my latest order", {"466", "519"}),
    ],
)
def test_partly_understood_message_proposes_no_other_order(text, allowed_numbers):
    assert get_proposed_numbers(text) <= allowed_numbers


@pytest.mark.parametrize("opening", REQUEST_PREFIXES)
def test_request_proposes_the_named_order(opening):
    for request, number in (
        ("cancel 466", "466"),
        ("cancel clean code", "466"),
        ("return order 311", "311"),
    ):
        assert get_proposed_numbers(f"{opening} {request}") == {number}, request


@pytest.mark.parametrize("opening", NEGATIVE_PREFIXES)
def test_negation_or_hesitation_proposes_nothing(opening):
    for verb, name in product(
        ("cancel", "return"), ("466", "order 311", "clean code", "everything")
    ):
        # A call for an order that is not eligible gives a refusal, and no card.
        eligible = CANCELLABLE if verb == "cancel" else {"311"}
        assert not get_proposed_numbers(f"{opening} {verb} {name}") & eligible, (verb, name)


def test_two_requests_get_separate_selections():
    calls = decide_message("cancel 502 and send 466 to my office").calls
    assert [(call.tool, call.arguments["numbers"]) for call in calls] == [
        ("preview_cancellation", ["502"]),
        ("change_address", ["466"]),
    ]


def test_refund_request_is_routed_by_order_status():
    assert get_tools("I want my money back for 502") == ["preview_cancellation"]
    assert get_tools("I want my money back for 311") == ["start_return"]


def test_request_at_the_end_of_a_long_message_is_detected():
    preamble = "I placed an order last week, but my plans have changed. " * 35
    assert get_proposed_numbers(preamble + "Please cancel 502.") == {"502"}
