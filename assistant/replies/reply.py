from dataclasses import dataclass, field
from typing import Any

from django.conf import settings
from pydantic import TypeAdapter

from assistant.models import Card


@dataclass(frozen=True)
class Choice:
    """A button. It runs `tool` on `order` as a preset or, with no `tool`, sends `label`."""

    tool: str
    order: str
    label: str
    # It proposes the next step, and does not answer a question. The chat shows `label` as sent.
    is_next_step: bool = False


@dataclass(frozen=True)
class Link:
    label: str
    # A path on this site, or an absolute URL.
    path: str

    @property
    def is_external(self) -> bool:
        return not self.path.startswith("/")

    @property
    def url(self) -> str:
        return self.path if self.is_external else settings.SITE_URL + self.path


def build_external_link(label: str, url: str) -> Link | None:
    """None unless `url`, which comes from the shop, is an HTTPS URL."""
    return Link(label, url) if url.lower().startswith("https://") else None


@dataclass(frozen=True)
class Part:
    """A paragraph of plain text, with the items, choices and link that follow it."""

    text: str
    items: tuple[str, ...] = ()
    choices: tuple[Choice, ...] = ()
    link: Link | None = None
    # Written by the model, from the passage that follows. Must be marked as such.
    ai_label: str = ""
    shows_sign_in_form: bool = False


def build_list(heading: str, items: list[str]) -> Part:
    """A single item needs no `heading`."""
    return Part(heading, tuple(items)) if len(items) > 1 else Part(items[0])


PARTS = TypeAdapter(list[Part])


@dataclass
class Reply:
    language: str
    parts: list[Part] = field(default_factory=list)
    # The newest card of this turn for each order and kind, whatever its state.
    cards: list[Card] = field(default_factory=list)
    # Show "My orders" and "Talk to a person".
    shows_fallback_links: bool = False
    # Identifies the answer without the sentences that a repeat adds.
    digest: str = ""
    # How many of the directly preceding replies have the same `digest`.
    repeat_count: int = 0

    @classmethod
    def from_json(cls, stored: dict[str, Any], cards: list[Card]) -> Reply:
        fields: dict[str, Any] = stored | {"parts": PARTS.validate_python(stored["parts"])}
        return cls(**fields, cards=cards)

    def to_json(self) -> dict[str, Any]:
        """The value of `Turn.reply`. Cards are omitted, because they show their live state."""
        fields = {name: value for name, value in vars(self).items() if name != "cards"}
        return fields | {"parts": PARTS.dump_python(self.parts, mode="json", exclude_defaults=True)}

    @property
    def text(self) -> str:
        paragraphs = []
        for part in self.parts:
            lines = [f"{part.ai_label}: {part.text}" if part.ai_label else part.text]
            lines += [f"- {item}" for item in (*part.items, *(c.label for c in part.choices))]
            if part.link:
                lines.append(f"{part.link.label}: {part.link.url}")
            paragraphs.append("\n".join(lines))
        return "\n\n".join(paragraphs)
