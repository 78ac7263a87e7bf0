"""The questions that help search could not answer, grouped by their words."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from anyascii import anyascii
from django.conf import settings
from django.db.models.signals import post_save
from django.dispatch import receiver
from django.urls import reverse
from django.utils.text import slugify

from assistant.models import HelpArticle, Turn
from assistant.turns.questions import build_question_key, close_questions, format_question

# Only the newest are read, so that the list costs the same in any shop.
MAX_TURNS, MAX_KEYS = 1000, 200
# Each wording of a group becomes a sample question of its article.
MAX_WORDINGS = 5
# The Jaccard index of two keys' stems from which they are one question.
MIN_SIMILARITY = 0.5
MAX_SLUG_LENGTH = 50


@dataclass
class QuestionGroup:
    # The stems and the language of its most frequent wording.
    stems: set[str]
    language: str
    asked_at: datetime
    count: int = 0
    # Unmasked texts by key, the most frequent first. Pages show `questions`.
    wordings: dict[str, str] = field(default_factory=dict)

    @cached_property
    def questions(self) -> list[str]:
        return [format_question(text) for text in self.wordings.values()]

    @property
    def answer_url(self) -> str:
        """The form of a new help article, with everything but the answer filled in."""
        title = self.questions[0]
        initial = {
            "title": title,
            "slug": slugify(anyascii(title))[:MAX_SLUG_LENGTH].strip("-"),
            "language": self.language,
            "questions": "\n".join(self.questions),
        }
        return f"{reverse('admin:assistant_helparticle_add')}?{urlencode(initial)}"

    def accepts(self, stems: set[str], language: str) -> bool:
        if language != self.language or len(self.wordings) == MAX_WORDINGS:
            return False
        return len(stems & self.stems) >= MIN_SIMILARITY * len(stems | self.stems)


def list_question_groups(since: datetime) -> list[QuestionGroup]:
    """Return the groups of the questions asked from `since` on, the most frequent first."""
    open_turns = Turn.objects.exclude(question_key="").filter(created_at__gte=since)
    columns = ("question_key", "created_at", "text", "language")
    rows = list(open_turns.order_by("-created_at").values_list(*columns)[:MAX_TURNS])
    newest_rows = {row[0]: row for row in reversed(rows)}
    groups: list[QuestionGroup] = []
    for key, count in Counter(row[0] for row in rows).most_common(MAX_KEYS):
        _key, asked_at, text, code = newest_rows[key]
        # The agent worker wrote the language.
        language = code if code in dict(settings.LANGUAGES) else settings.LANGUAGE_CODE
        stems = set(key.split())
        group = next((each for each in groups if each.accepts(stems, language)), None)
        if group is None:
            groups.append(group := QuestionGroup(stems, language, asked_at))
        group.count, group.asked_at = group.count + count, max(group.asked_at, asked_at)
        group.wordings[key] = text
    return sorted(groups, key=lambda group: (group.count, group.asked_at), reverse=True)


@receiver(post_save, sender=HelpArticle)
def close_answered_questions(instance: HelpArticle, **_kwargs: Any) -> None:
    """A question that search still cannot answer is listed again the next time it is asked."""
    if instance.published:
        close_questions(map(build_question_key, [instance.title, *instance.questions.splitlines()]))
