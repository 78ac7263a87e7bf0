"""Decides how a conversation ended, from its stored turns. No I/O here.

A chat can go on for months, so it counts once for each session: a run of messages with no pause
longer than SESSION_TIMEOUT.

Series              Labels
outcomes            an `Ending`
unresolved          the `Reason` why a session was not resolved
hand_overs          the `Reason` that preceded a hand-over
topics, resolved    a tool's name, or "article ID"
ratings             up, down
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db.models import TextChoices
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from assistant.models import Turn
from assistant.tools.registry import TOOLS
from assistant.turns.outcomes import Outcome, OutcomeCode
from reviews.monitoring.counters import Counters

SESSION_TIMEOUT = timedelta(minutes=30)
HAND_OVER_TOOL = "ask_human"


class Ending(TextChoices):
    RESOLVED = "resolved", _("Resolved without a person")
    REVIEWED = "reviewed", _("Sent a request to support")
    HANDED_OVER = "handed_over", _("Handed to a person")
    UNRESOLVED = "unresolved", _("Not resolved")


class Reason(TextChoices):
    THUMBS_DOWN = "thumbs_down", _("A reply was rated not helpful")
    FAILED = "failed", _("The assistant failed, was off or reached a limit")
    UNANSWERED = "unanswered", _("The help articles had no answer")
    NOT_UNDERSTOOD = "not_understood", _("The assistant did not understand")
    NOT_FOUND = "not_found", _("An order or a book was not found")
    NEEDS_PERSON = "needs_person", _("Only a person can do what was asked")
    REFUSED = "refused", _("The shop's rules did not allow the request")
    SIGNED_OUT = "signed_out", _("The visitor was asked to sign in")
    OPEN_QUESTION = "open_question", _("The assistant's question was left open")
    OPEN_CARD = "open_card", _("A card was not confirmed")
    ASKED_AT_ONCE = "asked_at_once", _("Asked for a person straight away")
    ASKED_AFTER_ANSWER = "asked_after_answer", _("Asked for a person after an answer")


# In order of precedence.
REASON_CODES: dict[Reason, set[OutcomeCode]] = {
    Reason.FAILED: {
        *("rate_limited", "limiter_down", "tool_off", "tool_failed", "budget_spent"),
        *("daily_tokens", "model_loading", "model_down", "model_busy", "assistant_off"),
        *("no_worker", "broke", "too_many_cards"),
    },
    Reason.UNANSWERED: {"no_help"},
    Reason.NOT_UNDERSTOOD: {"not_understood", "unrelated", "clarify", "call_not_understood"},
    Reason.NOT_FOUND: {"not_found", "book_not_ordered", "no_products"},
    Reason.NEEDS_PERSON: {"needs_person", "already_done"},
    Reason.REFUSED: {"not_offered", "nothing_eligible", "only_whole_orders"},
    Reason.SIGNED_OUT: {"sign_in"},
    Reason.OPEN_QUESTION: {"which_order", "which_book", "which_action"},
}
# These request nothing, so "thanks" after a miss does not resolve it.
NEUTRAL_CODES: set[OutcomeCode] = {
    *("greeting", "thanks", "capabilities", "yes", "leave_it", "card_closed"),
    *("person_offered", "with_person"),
}


@dataclass(frozen=True)
class TurnRecord:
    at: datetime
    outcomes: Sequence[Outcome]
    rating: str = ""
    has_failed: bool = False
    # The customer confirmed or dismissed one of its cards.
    has_click: bool = False
    has_review: bool = False

    @property
    def codes(self) -> set[OutcomeCode]:
        """The codes of its outcomes, except that of a card which offers a person."""
        return {o.code for o in self.outcomes if (o.code, o.tool) != ("offered", HAND_OVER_TOOL)}

    @property
    def asks_for_person(self) -> bool:
        return any(outcome.tool == HAND_OVER_TOOL for outcome in self.outcomes)

    @property
    def is_request(self) -> bool:
        return bool(self.codes - NEUTRAL_CODES or self.has_failed or self.rating == "down")

    def find_reason(self) -> Reason | None:
        """Return why this turn left the customer without a result, or None if it did not."""
        if self.rating == Turn.Rating.DOWN:
            return Reason.THUMBS_DOWN
        if self.has_failed:
            return Reason.FAILED
        for reason, codes in REASON_CODES.items():
            # Cancelling "all orders" succeeds although those that have shipped are refused.
            if self.codes & codes and not (self.has_click and reason is Reason.REFUSED):
                return reason
        return Reason.OPEN_CARD if "offered" in self.codes and not self.has_click else None


@dataclass
class Session:
    started_at: datetime
    turns: list[TurnRecord] = field(default_factory=list)
    handed_over_at: datetime | None = None


def count_conversation(
    turns: Iterable[TurnRecord], hand_over_times: Collection[datetime]
) -> dict[str, Counters]:
    """Return the counters of one conversation, by the ISO date on which each session began."""
    days: dict[str, Counters] = defaultdict(Counters)
    for session in _split_sessions(turns, hand_over_times):
        _count_session(days[timezone.localdate(session.started_at).isoformat()], session)
    return {day: counters for day, counters in days.items() if counters}


def _split_sessions(
    turns: Iterable[TurnRecord], hand_over_times: Collection[datetime]
) -> list[Session]:
    events = [*((turn.at, turn) for turn in turns), *((at, None) for at in hand_over_times)]
    sessions: list[Session] = []
    previous_at = None
    for at, turn in sorted(events, key=lambda event: event[0]):
        # A person may answer the next day, and it is still the same conversation.
        is_with_person = turn is not None and "with_person" in turn.codes
        if previous_at is None or (at - previous_at > SESSION_TIMEOUT and not is_with_person):
            sessions.append(Session(at))
        if turn is None:
            sessions[-1].handed_over_at = sessions[-1].handed_over_at or at
        else:
            sessions[-1].turns.append(turn)
        previous_at = at
    return sessions


def _count_session(counters: Counters, session: Session) -> None:
    for turn in session.turns:
        if turn.rating:
            counters["ratings"][turn.rating] += 1
    if session.handed_over_at:
        earlier = [turn for turn in session.turns if turn.at <= session.handed_over_at]
        ending = Ending.HANDED_OVER
        counters["hand_overs"][_find_hand_over_reason(earlier).value] += 1
    elif not any(turn.is_request or turn.asks_for_person for turn in session.turns):
        return
    elif reason := _find_unresolved_reason(session.turns):
        ending = Ending.UNRESOLVED
        counters["unresolved"][reason.value] += 1
    else:
        has_review = any(turn.has_review for turn in session.turns)
        ending = Ending.REVIEWED if has_review else Ending.RESOLVED
    counters["outcomes"][ending.value] += 1
    outcomes = (outcome for turn in session.turns for outcome in turn.outcomes)
    for topic in set(filter(None, map(_get_topic, outcomes))):
        counters["topics"][topic] += 1
        if ending is Ending.RESOLVED:
            counters["resolved"][topic] += 1


def _find_hand_over_reason(turns: Sequence[TurnRecord]) -> Reason:
    if not (requests := [turn for turn in turns if turn.is_request]):
        return Reason.ASKED_AT_ONCE
    return requests[-1].find_reason() or Reason.ASKED_AFTER_ANSWER


def _find_unresolved_reason(turns: Sequence[TurnRecord]) -> Reason | None:
    if any(turn.rating == Turn.Rating.DOWN for turn in turns):
        return Reason.THUMBS_DOWN
    searches = [turn for turn in turns if turn.codes & {"help", "no_help"}]
    # An answer about an order does not make up for an earlier question that got none.
    if searches and "no_help" in searches[-1].codes:
        return Reason.UNANSWERED
    last = next(turn for turn in reversed(turns) if turn.is_request or turn.asks_for_person)
    return _find_hand_over_reason(turns) if last.asks_for_person else last.find_reason()


def _get_topic(outcome: Outcome) -> str:
    """The agent worker wrote `outcome`, so only a known tool becomes a label."""
    if outcome.code == "help":
        return f"article {outcome.article}"
    return outcome.tool if outcome.tool in TOOLS and outcome.tool != HAND_OVER_TOOL else ""
