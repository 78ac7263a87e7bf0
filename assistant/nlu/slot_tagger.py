"""Tags each token with what it refers to, and with whether that is included or excluded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from assistant.dialogue.commands import Role
from assistant.languages import ARTICLES, CONJUNCTIONS, LIST_WORDS, NUMERALS, SUFFIX_PATTERN
from assistant.nlu.examples import NO_TAG, UNKNOWN_WORD
from assistant.nlu.linear import LinearModel, compute_softmax
from assistant.nlu.tokenizer import PUNCTUATION, Entity, Token

EDGE = "|"
WINDOW_SIZE = 7
# Training sees only a sample of the untagged words, so it underestimates them.
MAX_UNTAGGED_PROBABILITY = 0.3
BOOK_TAGS = {"title", "description"}
COUNT_TAGS = ("quantity", "keep")
ENTITY_TAGS = {Entity.ORDER: "order", Entity.BOOK: "title"}


@dataclass(frozen=True)
class Slot:
    token: Token
    tag: str
    role: Role = Role.INCLUDED
    confidence: float = 1


def _get_neighbours(tokens: Sequence[Token], index: int) -> tuple[list[str], list[str]]:
    """Return the shapes before and after `index`, nearest first."""
    before = tokens[max(0, index - WINDOW_SIZE) : index][::-1]
    after = tokens[index + 1 : index + 1 + WINDOW_SIZE]
    left, right = ([token.shape[:7] for token in side] + [EDGE, EDGE] for side in (before, after))
    return left, right


def extract_tag_features(tokens: Sequence[Token], index: int) -> set[str]:
    token, (left, right) = tokens[index], _get_neighbours(tokens, index)
    word = token.shape
    is_count = word == "<digit>" or word in NUMERALS
    near = {
        f"-1 {left[0]}",
        f"+1 {right[0]}",
        f"-2 {left[1]} {left[0]}",
        f"+2 {right[0]} {right[1]}",
    }
    near.add(f"between {left[0]} {right[0]}")
    # What is learned about one small number holds for all, and depends on distant words.
    reach = WINDOW_SIZE if is_count or token.is_number else 3
    far = {f"< {shape}" for shape in left[:reach]} | {f"> {shape}" for shape in right[:reach]}
    word_class = "<count>" if is_count else word[:7]
    return {
        *(f"word {word}", f"class {word_class}", *(f"{n} {word[:n]}" for n in (4, 5, 6))),
        *near,
        *(f"{word_class} {feature}" for feature in near | far),
    }


def extract_role_features(tokens: Sequence[Token], index: int) -> set[str]:
    features = {f"is {tokens[index].shape}"}
    # "Not the Dune" reads like "not Dune".
    before = [token for token in tokens[:index] if token.key not in ARTICLES]
    tokens, index = [*before, *tokens[index:]], len(before)
    for side, shapes in zip("<>", _get_neighbours(tokens, index), strict=True):
        # An order number and a title take a role in the same way.
        shapes = ["<name>" if shape in (*Entity, "<number") else shape for shape in shapes]
        features |= {f"{side}{n} {' '.join(shapes[:n])}" for n in (1, 2, 3)}
        clause = "own"
        for shape, following in pairwise(shapes):
            features |= {f"{side} {clause} {shape}", f"{side} {clause} {shape} {following}"}
            if shape in PUNCTUATION or shape in CONJUNCTIONS or shape == "<name>":
                clause = "other"
    return features


def _group_phrases(slots: Sequence[Slot]) -> list[list[int]]:
    """Return the indexes of the tagged tokens. Names in a list share a role, and so a group."""
    phrases: list[list[int]] = []
    for index, slot in enumerate(slots):
        if slot.tag == NO_TAG:
            continue
        previous = phrases[-1][-1] if phrases else index
        is_listed = previous < index and {slot.tag, slots[previous].tag} <= {*BOOK_TAGS, "order"}
        gap = [other.token.key for other in slots[previous + 1 : index]]
        if is_listed and all(key in LIST_WORDS or SUFFIX_PATTERN.fullmatch(key) for key in gap):
            phrases[-1].append(index)
        else:
            phrases.append([index])
    return phrases


def _make_roles_opposite(books: dict[str, float], rest: dict[str, float]) -> None:
    """Of some books and "the rest", exactly one side is excluded."""
    books_kept = books[Role.EXCLUDED] * (1 - rest[Role.EXCLUDED])
    rest_kept = rest[Role.EXCLUDED] * (1 - books[Role.EXCLUDED])
    share = books_kept / max(books_kept + rest_kept, 1e-9)
    for roles, excluded in ((books, share), (rest, 1 - share)):
        roles.update({Role.EXCLUDED: excluded, Role.INCLUDED: 1 - excluded, Role.MENTIONED: 0})


@dataclass(frozen=True)
class SlotTagger:
    tags: LinearModel
    roles: LinearModel

    def tag_tokens(self, tokens: Sequence[Token]) -> list[Slot]:
        slots = [
            Slot(token, self._predict_tag(tokens, index)) for index, token in enumerate(tokens)
        ]
        phrases = _group_phrases(slots)
        scores = [
            np.mean(
                [self.roles.compute_scores(extract_role_features(tokens, i)) for i in phrase],
                axis=0,
            )
            for phrase in phrases
        ]
        probabilities = [
            dict(
                zip(
                    self.roles.labels.tolist(),
                    compute_softmax(row * self.roles.scale).tolist(),
                    strict=True,
                )
            )
            for row in scores
        ]
        tags = [{slots[index].tag for index in phrase} for phrase in phrases]
        books = [
            p for p, phrase_tags in zip(probabilities, tags, strict=True) if phrase_tags & BOOK_TAGS
        ]
        rests = [
            p for p, phrase_tags in zip(probabilities, tags, strict=True) if "rest" in phrase_tags
        ]
        if len(books) == len(rests) == 1 and books[0] is not rests[0]:
            _make_roles_opposite(books[0], rests[0])
        for phrase, roles in zip(phrases, probabilities, strict=True):
            role = Role(max(roles, key=roles.__getitem__))
            # Confusing included with mentioned is harmless; confusing either with excluded is not.
            confidence = roles[role] if role is Role.EXCLUDED else 1 - roles[Role.EXCLUDED]
            for index in phrase:
                slots[index] = replace(slots[index], role=role, confidence=confidence)
        return [
            replace(slot, confidence=self._compute_count_confidence(tokens, index, slot.tag))
            if slot.tag in COUNT_TAGS
            else slot
            for index, slot in enumerate(slots)
        ]

    def _compute_count_confidence(self, tokens: Sequence[Token], index: int, tag: str) -> float:
        """Return the probability of `tag`, given that the count is one to remove or to keep."""
        tags = self.tags.predict(extract_tag_features(tokens, index))
        return tags[tag] / sum(tags[count_tag] for count_tag in COUNT_TAGS)

    def compute_title_probability(self, tokens: Sequence[Token], index: int) -> float:
        """Return the probability that an unknown word at `index` would name a book."""
        masked = [*tokens[:index], UNKNOWN_WORD, *tokens[index + 1 :]]
        tags = self.tags.predict(extract_tag_features(masked, index))
        return tags["title"] + tags["description"]

    def _predict_tag(self, tokens: Sequence[Token], index: int) -> str:
        token = tokens[index]
        if token.entity or token.key in PUNCTUATION:
            return ENTITY_TAGS[token.entity] if token.entity else NO_TAG
        tags = self.tags.predict(extract_tag_features(tokens, index))
        return (
            max(tags, key=tags.__getitem__) if tags[NO_TAG] < MAX_UNTAGGED_PROBABILITY else NO_TAG
        )
