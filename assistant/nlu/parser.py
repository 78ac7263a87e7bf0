"""The first tier: a message and the dialogue state in, commands out."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from heapq import nlargest
from operator import itemgetter

from assistant.dialogue.commands import (
    CARD_KINDS,
    Command,
    Intent,
    Relation,
    Remedy,
    ToolName,
    get_tool,
)
from assistant.dialogue.state import READ_CONTEXTS, DialogueState
from assistant.languages import (
    ADDITIVE_CONJUNCTIONS,
    CONJUNCTIONS,
    CORRECTION_PREFIXES,
    FALLBACK_CONJUNCTIONS,
)
from assistant.nlu.artifacts import Models
from assistant.nlu.entities import Catalog, find_entities
from assistant.nlu.intent_classifier import IntentClassifier
from assistant.nlu.priors import VERY_UNLIKELY, compute_priors
from assistant.nlu.references import ReferenceBuilder
from assistant.nlu.slot_tagger import COUNT_TAGS, Slot
from assistant.nlu.tokenizer import PUNCTUATION, SENTENCE_ENDS, Token, normalize_message, tokenize
from assistant.nlu.vocabulary import UNKNOWN_LANGUAGE, load_vocabulary

MAX_TOKENS = 200
# The limit of the search tools. Normalization can lengthen a message.
MAX_QUERY_LENGTH = 2000
MIN_CLAUSE_LENGTH, MIN_STORY_LENGTH = 2, 60
MIN_FOREIGN_WORDS = 3
# From this probability the encoder hardly ever changes the lexical model's choice, and is skipped.
MIN_LEXICAL_PROBABILITY, MIN_LEXICAL_CARD_PROBABILITY = 0.95, 0.99
# The fraction of a card's probability at which a read, or closing the open card, wins instead.
READ_PREFERENCE, UNDO_PREFERENCE = 0.6, 0.4
# The probability that each model on its own must give to a card's tool.
MIN_AGREEMENT = 0.1
# The probability from which a second read-only intent is answered too.
MIN_ALTERNATIVE_PROBABILITY = 0.15
# Intents whose replies overlap, so that none is an alternative to another.
OVERLAPPING_INTENTS = {
    Intent.ORDER_ARRIVAL: Intent.ORDER_STATUS,
    Intent.NOT_ARRIVED: Intent.ORDER_STATUS,
    Intent.REFUND_AMOUNT: Intent.REFUND_STATUS,
    Intent.HELP_FOLLOW_UP: Intent.HELP,
    Intent.BOOK_SIMILAR: Intent.BOOK_DETAILS,
}
# What each half of a message must reach to be a request of its own.
MIN_SPLIT_CONFIDENCE = 0.75
# Intents that the policy treats alike, so that doubt between them is no reason to ask.
EQUIVALENT_INTENTS = {
    Intent.KEEP: Intent.ABANDON,
    Intent.NO: Intent.ABANDON,
    Intent.WITHDRAW: Intent.ABANDON,
}


@dataclass(frozen=True)
class ParseResult:
    commands: tuple[Command, ...]
    # A served language's code, or "unknown".
    language: str
    # The probability of each intent, for each command.
    probabilities: tuple[dict[Intent, float], ...] = ()


@dataclass(frozen=True)
class _Prediction:
    span: slice
    intent: Intent
    confidence: float
    weights: dict[Intent, float]
    alternative_intent: Intent | None

    @property
    def probabilities(self) -> dict[Intent, float]:
        total = sum(self.weights.values())
        return {intent: weight / total for intent, weight in self.weights.items()}


def _get_group(intent: Intent) -> str:
    return EQUIVALENT_INTENTS.get(intent) or get_tool(intent) or intent


def _sum_by_group[Group](
    weights: Mapping[Intent, float], groups: Mapping[Intent, Group]
) -> dict[Group, float]:
    """Return each group's share of `weights`."""
    totals: dict[Group, float] = defaultdict(float)
    total = sum(weights.values())
    for intent, weight in weights.items():
        totals[groups[intent]] += weight / total
    return totals


def _choose_alternative(weights: Mapping[Intent, float], best: Intent) -> Intent | None:
    """Return the likeliest read-only intent whose reply differs from that of `best`."""
    groups = {intent: OVERLAPPING_INTENTS.get(intent, intent) for intent in weights}
    totals = _sum_by_group(weights, groups)
    candidates = [
        intent
        for intent, group in groups.items()
        if get_tool(intent) in READ_CONTEXTS
        and group is not groups[best]
        and totals[group] >= MIN_ALTERNATIVE_PROBABILITY
    ]
    return max(candidates, key=weights.__getitem__, default=None)


def _starts_fallback(tokens: Sequence[Token]) -> bool:
    return any(token.key in FALLBACK_CONJUNCTIONS for token in tokens[:2])


@dataclass(frozen=True)
class _Predictor:
    tokens: Sequence[Token]
    state: DialogueState
    classifier: IntentClassifier
    is_foreign: bool

    def predict_span(self, span: slice) -> _Prediction:
        prediction = self.classify_span(span, use_encoder=False)
        probability = prediction.probabilities[prediction.intent]
        is_card = get_tool(prediction.intent) in CARD_KINDS
        threshold = MIN_LEXICAL_CARD_PROBABILITY if is_card else MIN_LEXICAL_PROBABILITY
        if probability >= threshold and not self.is_foreign:
            return prediction
        return self.classify_span(span, use_encoder=True)

    def classify_span(self, span: slice, *, use_encoder: bool) -> _Prediction:
        """Choose the likeliest tool first, and then the likeliest of its intents."""
        tokens, state = self.tokens[span], self.state
        distributions = (
            self.classifier.classify_by_model(tokens, state.context)
            if use_encoder
            else [self.classifier.classify_words(tokens, state.context)]
        )
        priors = compute_priors(state, tokens)
        if self.is_foreign:
            # The unrelated examples hold most of the unknown words.
            priors[Intent.UNRELATED] *= VERY_UNLIKELY
        weights, *model_weights = [{i: p * priors[i] for i, p in d.items()} for d in distributions]
        groups = {intent: _get_group(intent) for intent in weights}
        is_after_proposal = get_tool(state.memory.intent) in CARD_KINDS
        if (
            state.memory.intent
            and is_after_proposal
            and (state.focused_cards or state.memory.question or any(t.values for t in tokens))
        ):
            # Naming another book repeats the last request.
            groups[Intent.SELECT] = groups[state.memory.intent]
        if any(card.kind == "problem" for card in state.focused_cards):
            # Asking for the money chooses the open card's remedy.
            groups[Intent.MONEY_BACK] = ToolName.REPORT_PROBLEM
        totals = _sum_by_group(weights, groups)
        (group, total), (second_group, second_total) = nlargest(
            2, totals.items(), key=itemgetter(1)
        )
        is_read = second_group in READ_CONTEXTS and second_total > READ_PREFERENCE * total
        is_undo = (
            second_group == Intent.ABANDON
            and second_total > UNDO_PREFERENCE * total
            and state.focused_cards
            and group == get_tool(state.memory.intent)
            and not any(token.values for token in tokens)
        )
        if group in CARD_KINDS and (is_read or is_undo):
            # A needless answer, or a closed card, costs less than a needless card.
            group, total = second_group, second_total
        best = max((i for i in weights if groups[i] == group), key=weights.__getitem__)
        agreement = min((_sum_by_group(w, groups)[group] for w in model_weights), default=1)
        confidence = agreement if group in CARD_KINDS and agreement < MIN_AGREEMENT else total
        return _Prediction(
            span, best, min(confidence, 1), weights, _choose_alternative(weights, best)
        )

    def is_valid_split(self, pair: Sequence[_Prediction], whole: _Prediction) -> bool:
        proposals = [half for half in pair if get_tool(half.intent) in CARD_KINDS]
        # A card needs its own order or book, the whole message's support, or "otherwise".
        is_named = all(any(token.values for token in self.tokens[half.span]) for half in proposals)
        is_supported = [get_tool(half.intent) for half in proposals] == [get_tool(whole.intent)]
        return (
            all(get_tool(half.intent) and half.confidence >= MIN_SPLIT_CONFIDENCE for half in pair)
            and pair[0].intent != pair[1].intent
            and (is_named or is_supported or _starts_fallback(self.tokens[pair[1].span]))
        )

    def predict_requests(self) -> list[_Prediction]:
        """Return one prediction, or two if the message divides into two different requests."""
        length = len(self.tokens)
        whole = self.predict_span(slice(length))
        if length > MIN_STORY_LENGTH and whole.confidence < MIN_SPLIT_CONFIDENCE:
            # A long story dilutes the request in its last sentence.
            ends = [i for i, token in enumerate(self.tokens[:-1], 1) if token.key in SENTENCE_ENDS]
            last = self.predict_span(slice(max(ends, default=0), length))
            is_named = any(token.values for token in self.tokens[last.span])
            if is_named and get_tool(last.intent) and last.confidence >= MIN_SPLIT_CONFIDENCE:
                return [last]
        splits = [
            [self.classify_span(s, use_encoder=False) for s in (slice(index), slice(index, length))]
            for index in range(MIN_CLAUSE_LENGTH, length - MIN_CLAUSE_LENGTH + 1)
            if self.tokens[index].key in PUNCTUATION or self.tokens[index].key in CONJUNCTIONS
        ]
        if valid_splits := [pair for pair in splits if self.is_valid_split(pair, whole)]:
            best = max(valid_splits, key=lambda pair: pair[0].confidence * pair[1].confidence)
            pair = [self.predict_span(half.span) for half in best]
            if self.is_valid_split(pair, whole):
                return pair
        return [whole]


def _build_command(prediction: _Prediction, builder: ReferenceBuilder, query: str) -> Command:
    slots: Sequence[Slot] = builder.slots
    tags = {slot.tag for slot in slots}
    if not prediction.span.start and slots[0].token.key in ADDITIVE_CONJUNCTIONS:
        tags.add(Relation.ADDITION)
    if not prediction.span.start and tuple(s.token.key for s in slots[:2]) in CORRECTION_PREFIXES:
        tags.add(Relation.CORRECTION)
    references = builder.build_references()
    return Command(
        intent=prediction.intent,
        references=references,
        relation=next(
            (r for r in (Relation.ADDITION, Relation.CORRECTION) if r in tags), Relation.NEW
        ),
        remedy=next((remedy for remedy in reversed(Remedy) if remedy in tags), None),
        query=query,
        is_fallback=bool(prediction.span.start)
        and _starts_fallback([slot.token for slot in slots]),
        alternative_intent=prediction.alternative_intent,
        confidence=prediction.confidence,
        selection_confidence=0
        if builder.has_unread_count(references)
        else min((s.confidence for s in slots if s.token.values or s.tag in COUNT_TAGS), default=1),
    )


def parse_message(
    message: str, state: DialogueState, catalog: Catalog, models: Models
) -> ParseResult:
    vocabulary, tokens = load_vocabulary(), tokenize(message)
    # A long story states its request at the start or at the end.
    del tokens[MAX_TOKENS // 2 : -MAX_TOKENS // 2]
    tokens = find_entities(tokens, state.orders, catalog.find_titles(message), models.tagger)
    language = vocabulary.detect_language(tokens)
    if all(token.key in PUNCTUATION for token in tokens):
        return ParseResult((Command(intent=Intent.BACKGROUND),), language)
    unknown_words = [
        t for t in tokens if not t.entity and t.key.isalpha() and t.key not in vocabulary
    ]
    is_foreign = language == UNKNOWN_LANGUAGE and len(unknown_words) >= MIN_FOREIGN_WORDS
    if not is_foreign:
        tokens = [vocabulary.correct_spelling(token) for token in tokens]
    predictions = _Predictor(tokens, state, models.classifier, is_foreign).predict_requests()
    commands = []
    for prediction in predictions:
        clause = tokens[prediction.span]
        slots = models.tagger.tag_tokens(clause)
        builder = ReferenceBuilder(slots, state, catalog, models.classifier.semantic is not None)
        query = normalize_message(message)[clause[0].start : clause[-1].end].lstrip(".?!;, \n")
        commands.append(_build_command(prediction, builder, query[:MAX_QUERY_LENGTH]))
    return ParseResult(tuple(commands), language, tuple(p.probabilities for p in predictions))
