"""Renders a turn's outcomes as its reply."""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import chain
from uuid import UUID

from django.conf import settings
from django.urls import reverse
from django.utils import translation
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from assistant.cards.kinds import find_kind_by_tool
from assistant.help.passages import get_passage
from assistant.models import Turn
from assistant.replies import messages
from assistant.replies.order_answers import render_orders
from assistant.replies.orders import format_order_numbers
from assistant.replies.products import render_products
from assistant.replies.proposals import render_offers, render_refusal
from assistant.replies.questions import ask_which_action, ask_which_book, ask_which_order
from assistant.replies.records import Records
from assistant.replies.refunds import render_refunds
from assistant.replies.reply import Link, Part, Reply
from assistant.turns.outcomes import Outcome, parse_outcomes
from bookstore.core.action_kinds import ActionKind
from bookstore.core.errors import Refusal, RefusalCode


def render_replies(
    customer_id: int, turns: Sequence[Turn], *, describes_cards: bool = True
) -> dict[UUID, Reply]:
    """Replies for one customer's turns, by turn id. An unfinished turn's is empty.

    A stored reply is returned unchanged. This writes nothing, so readers use `load_replies`.
    """
    outcomes = {t.id: parse_outcomes(t.outcomes) for t in turns if t.finished and t.reply is None}
    records = Records(customer_id, turns, list(chain(*outcomes.values())))
    return {
        turn.id: _render_turn(turn, outcomes.get(turn.id, []), records, describes_cards)
        for turn in turns
    }


def render_reply(turn: Turn) -> Reply:
    return render_replies(turn.customer_id, [turn])[turn.id]


def _render_turn(
    turn: Turn, outcomes: list[Outcome], records: Records, describes_cards: bool
) -> Reply:
    is_supported = turn.language in dict(settings.LANGUAGES)
    reply = Reply(turn.language if is_supported else settings.LANGUAGE_CODE)
    if not turn.finished:
        return reply
    codes = {outcome.code for outcome in outcomes}
    reply.cards = [card for card in records.cards if card.turn_id == turn.id]
    if turn.reply is not None:
        return Reply.from_json(turn.reply, reply.cards)
    needs_fallback = bool(codes & messages.FALLBACK_CODES)
    reply.shows_fallback_links = needs_fallback or turn.status == Turn.Status.FAILED
    with translation.override(reply.language):
        rendered = [(o.code, part) for o in outcomes for part in _render_outcome(o, turn, records)]
        parts = [
            *(part for code, part in rendered if code in messages.LEADING_CODES),
            *render_offers(reply.cards, records if describes_cards else None),
            *(part for code, part in rendered if code not in messages.LEADING_CODES),
        ]
        if not parts and "with_person" not in codes:
            parts = [Part(str(messages.SENTENCES["broke"]))]
    reply.parts = list(dict.fromkeys(parts))
    return reply


def _render_outcome(outcome: Outcome, turn: Turn, records: Records) -> Iterator[Part]:
    orders = records.get_orders(outcome.orders)
    numbers = [order.number for order in orders]
    kind = find_kind_by_tool(outcome.tool)
    match outcome.code:
        case code if code in messages.SENTENCES:
            yield Part(str(messages.SENTENCES[code]))
        case "orders":
            yield from render_orders(outcome, records)
            yield from _render_omitted_count(outcome)
        case "refunds":
            yield from render_refunds(orders, outcome.topic, records)
            yield from map(Part, records.describe_shipments(numbers))
        case "sign_in":
            yield Part(str(messages.SIGN_IN), shows_sign_in_form=True)
        case "help" | "no_help":
            yield from _render_help(outcome, records)
        case "products" | "no_products":
            yield from render_products(outcome)
        case "not_offered":
            for order in orders:
                yield from render_refusal(order, outcome, records)
            yield from _render_omitted_count(outcome)
        case "not_found":
            # A number is shown only if the customer typed it: model output never reaches the page.
            written = unicodedata.normalize("NFKC", turn.text).casefold()
            for number in outcome.orders:
                if number.casefold() in written and number not in numbers and number.isascii():
                    yield Part(Refusal(RefusalCode.ORDER_NOT_FOUND, order=number).message)
                else:
                    yield Part(_("I can't find that order in your account."))
        case "which_order" if kind and (question := kind.which_order_message):
            yield ask_which_order(str(question), outcome.tool, orders)
            yield from _render_omitted_count(outcome)
        case "which_book":
            yield ask_which_book(orders, outcome.lines)
        case "which_action":
            yield ask_which_action(orders, outcome, records.snapshot)
        case "card_closed" if numbers:
            text = _("All right, I closed the card for %(orders)s. Nothing was changed.")
            yield Part(text % {"orders": format_order_numbers(numbers)})
        case "card_closed":
            yield Part(_("All right, I closed that card. Nothing was changed."))
        case "nothing_eligible" if kind and (sentence := kind.nothing_eligible_message):
            yield Part(sentence % {"days": settings.POLICY.return_days})
        case "only_whole_orders":
            yield from (Part(messages.ONLY_WHOLE_ORDERS % {"order": number}) for number in numbers)
        case "too_many_cards" if numbers:
            values = {"limit": settings.CARDS_PER_CALL, "orders": format_order_numbers(numbers)}
            yield Part(messages.TOO_MANY_CARDS % values)
            yield from _render_omitted_count(outcome)
        case "rate_limited":
            yield from _render_rate_limit(numbers, math.ceil(outcome.seconds / 60))
        case "yes":
            yield Part(str(messages.TYPED_YES[records.had_card_before(turn)]))
            if any(card.kind == ActionKind.PROBLEM for card in records.open_cards):
                yield Part(_("You can attach photos on the card."))


def _render_omitted_count(outcome: Outcome) -> Iterator[Part]:
    if outcome.more:
        text = ngettext("There is %(n)s more.", "There are %(n)s more.", outcome.more)
        yield Part(text % {"n": outcome.more}, link=Link(_("My orders"), reverse("orders")))


def _render_rate_limit(numbers: list[str], minutes: int) -> Iterator[Part]:
    if numbers:
        yield Part(_("I made no card for %(orders)s.") % {"orders": format_order_numbers(numbers)})
    text = ngettext(
        "You have reached this hour's limit for that in the chat, so it was not done. "
        "Try again in %(minutes)s minute. Until then, use My orders or talk to a person.",
        "You have reached this hour's limit for that in the chat, so it was not done. "
        "Try again in %(minutes)s minutes. Until then, use My orders or talk to a person.",
        minutes,
    )
    yield Part(text % {"minutes": minutes})


def _render_help(outcome: Outcome, records: Records) -> Iterator[Part]:
    article = records.articles.get(outcome.article)
    path = reverse("help_article", args=[article.language, article.slug]) if article else ""
    if outcome.code == "no_help":
        label = _("The closest article: %(title)s")
        text = _("I don't know: I found no answer in our help pages. A person in support can help.")
        yield Part(text, link=Link(label % {"title": article.title}, path) if article else None)
    elif article and (passage := get_passage(article, outcome.passage)):
        if outcome.worded and settings.WORD_HELP_ANSWERS:
            yield Part(outcome.worded, ai_label=_("Written by AI from the article below"))
        quoted = filter(
            None, (get_passage(article, index) for index in sorted({*outcome.passages}))
        )
        yield Part("\n\n".join(quoted) or passage, link=Link(article.title, path))
    else:
        yield Part(_("That help article has changed. Please ask again."))
