"""Expands the languages' templates into labelled examples. docs/understanding.md has the format."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from assistant.dialogue.commands import CARD_KINDS, Intent, Role, ToolName, get_tool
from assistant.dialogue.state import DialogueContext
from assistant.languages import LANGUAGES
from assistant.nlu.tokenizer import Entity, Token, tokenize

ALTERNATIVES_PATTERN = re.compile(r"\{([^{}]*)\}")
# An optional role prefix, then a slot or text, then an optional tag.
PIECE_PATTERN = re.compile(r"([~^]?)([@%](?:in|i|n|t)?(?!\w)|#|[^\s=@%#~^]+)(?:=(\w+))?")
ROLES = {"~": Role.EXCLUDED, "^": Role.MENTIONED}
# A reference fragment lists its grammatical forms with " :: " between them.
FORM_INDEXES = {"": 0, "i": 1, "in": 2}
REFERENCE_SECTIONS = {"@": "order_reference", "%": "book_reference"}
# Clauses that name a book to which the request does not apply.
EXCLUSION_SECTIONS: dict[ToolName | None, str] = {
    ToolName.PREVIEW_CANCELLATION: "exclusion",
    ToolName.START_RETURN: "intact",
    ToolName.REPORT_PROBLEM: "intact",
}
EXCLUSION_RATE = 0.2
FRAGMENT_SECTIONS = {
    *REFERENCE_SECTIONS.values(),
    "title",
    "list_separator",
    "story",
    "correction",
    "addition",
    *EXCLUSION_SECTIONS.values(),
}
NO_TAG = "none"
UNKNOWN_WORD = Token("<?>", "<?>")
BOOK_TOKEN = Token("book", "book", entity=Entity.BOOK)
MIN_EXPANSIONS = 2
# For a template marked with "* ", in the augmented examples.
FREQUENT_EXPANSIONS = 20


@dataclass(frozen=True)
class Template:
    language: str
    section: str
    # Empty if the template has the same meaning in every context.
    contexts: tuple[DialogueContext, ...]
    text: str


@dataclass(frozen=True)
class Word:
    token: Token
    tag: str = NO_TAG
    role: Role = Role.INCLUDED


@dataclass(frozen=True)
class Example:
    template: Template
    context: DialogueContext
    words: list[Word]

    @property
    def tokens(self) -> list[Token]:
        return [word.token for word in self.words]


def list_example_files() -> list[tuple[str, Path]]:
    return [
        (language.code, path)
        for language in LANGUAGES
        for path in sorted(language.examples_directory.glob("*.txt"))
    ]


@cache
def load_templates() -> list[Template]:
    templates = []
    for language, path in list_example_files():
        for line in filter(None, path.read_text(encoding="utf-8").splitlines()):
            if line.startswith("["):
                name, _, context_names = line.strip("[]").partition(" after ")
                section = name if name in FRAGMENT_SECTIONS else Intent(name)
                contexts = tuple(map(DialogueContext, context_names.split()))
            else:
                templates.append(Template(language, section, contexts, line))
    return templates


@cache
def _group_fragments() -> dict[tuple[str, str], list[str]]:
    fragments = defaultdict(list)
    for template in load_templates():
        section = "story" if template.section == Intent.BACKGROUND else template.section
        fragments[template.language, section].append(template.text)
    return fragments


def generate_examples(seed: int, *, augment: bool) -> Iterator[Example]:
    """Use every alternative of every template. `augment` adds narrative, cues and typos."""
    for template in load_templates():
        if template.section == "story":
            template = replace(template, section=Intent.BACKGROUND)
        if template.section not in FRAGMENT_SECTIONS:
            yield from _Expander(template, seed, augment).expand_template()


def add_exclusion(example: Example) -> Example:
    """Sometimes add a clause about a book that is to be kept. Only the slot tagger sees these,
    because their negations would weaken the intent classifier's."""
    expander = _Expander(example.template, 0, is_augmenting=True)
    expander.random.seed(" ".join(token.key for token in example.tokens))
    section = EXCLUSION_SECTIONS.get(expander.tool)
    roles = {word.role for word in example.words if word.tag == "title"}
    if not section or roles != {Role.INCLUDED} or expander.random.random() > EXCLUSION_RATE:
        return example
    clauses = [example.words, expander.expand_fragment(section, Role.INCLUDED)]
    return replace(example, words=expander.join(*expander.random.sample(clauses, 2)))


class _Expander:
    def __init__(self, template: Template, seed: int, is_augmenting: bool) -> None:
        self.template, self.is_augmenting = template, is_augmenting
        self.tool = get_tool(Intent(template.section))
        # Seeded by the text, so that editing one template leaves the other examples unchanged.
        self.random = random.Random(f"{seed} {template.text}")

    def expand_template(self) -> Iterator[Example]:
        text = self.template.text
        parts = [part.split("|") for part in ALTERNATIVES_PATTERN.split(text)]
        parts = [self.random.sample(options, len(options)) for options in parts]
        minimum = (
            FREQUENT_EXPANSIONS if self.is_augmenting and text.startswith("* ") else MIN_EXPANSIONS
        )
        for index in range(max(minimum, *map(len, parts))):
            words = self.expand_text("".join(options[index % len(options)] for options in parts))
            context = self.random.choice(
                self.template.contexts or (DialogueContext.START, *DialogueContext)
            )
            if words:
                yield Example(
                    self.template, context, self.augment(words) if self.is_augmenting else words
                )

    def expand_text(self, text: str, role: Role = Role.INCLUDED) -> list[Word]:
        words = []
        for prefix, piece, tag in PIECE_PATTERN.findall(text):
            piece_role = ROLES.get(prefix, role)
            if piece[0] in "@%#":
                words += self.expand_slot(piece, piece_role)
            else:
                words += [Word(token, tag or NO_TAG, piece_role) for token in tokenize(piece)]
        return words

    def expand_fragment(self, section: str, role: Role, form_index: int = 0) -> list[Word]:
        text = self.random.choice(_group_fragments()[self.template.language, section])
        form = text.split(" :: ")[form_index]
        chosen = ALTERNATIVES_PATTERN.sub(lambda m: self.random.choice(m[1].split("|")), form)
        return self.expand_text(chosen, role)

    def expand_slot(self, slot: str, role: Role) -> list[Word]:
        draw = self.random.random()
        if slot == "#":
            words = self.expand_slot(self.random.choice(("@n", "@t")), role)
            if draw < 0.1:
                words += self.expand_fragment("list_separator", role) + self.expand_slot("#", role)
            return words
        if slot == "@n":
            # A number that is not the customer's is no entity, and the tagger has to find it.
            return [
                Word(
                    Token("1042", "1042", entity=Entity.ORDER if draw < 0.7 else None),
                    "order",
                    role,
                )
            ]
        if slot == "@t":
            if draw > 0.75 and self.is_augmenting:
                # Teaches the tagger where a title stands, whatever its words are.
                return [Word(UNKNOWN_WORD, "title", role)]
            if draw < (0.35 if self.tool is ToolName.FIND_BOOKS else 0.15):
                title = self.expand_fragment("title", role)
                return [replace(word, tag="title") for word in title]
            return [Word(BOOK_TOKEN, "title", role)]
        return self.expand_fragment(REFERENCE_SECTIONS[slot[0]], role, FORM_INDEXES[slot[1:]])

    def augment(self, words: list[Word]) -> list[Word]:
        if self.tool in CARD_KINDS and self.random.random() < 0.15:
            cue = self.random.choice(("correction", "addition"))
            words = self.join(self.expand_fragment(cue, Role.INCLUDED), words)
        if self.tool or self.template.section in (Intent.KEEP, Intent.BACKGROUND):
            while self.random.random() < 0.3:
                story = self.expand_fragment("story", Role.INCLUDED)
                is_before = self.random.random() < 0.7
                words = self.join(story, words) if is_before else self.join(words, story)
        return [self.add_typo(word) if self.random.random() < 0.03 else word for word in words]

    def join(self, first: list[Word], second: list[Word]) -> list[Word]:
        return first + self.expand_text(self.random.choice((".", ".", ",", ""))) + second

    def add_typo(self, word: Word) -> Word:
        key = word.token.key
        if word.token.entity or len(key) < 4 or not key.isalpha():
            return word
        if word.tag == NO_TAG and self.random.random() < 0.3:
            return replace(word, token=UNKNOWN_WORD)
        index = self.random.randrange(1, len(key) - 1)
        first, second = key[index], key[index + 1]
        key = (
            key[:index]
            + self.random.choice((second, second + first, first * 2 + second))
            + key[index + 2 :]
        )
        return replace(word, token=Token(key, key))
