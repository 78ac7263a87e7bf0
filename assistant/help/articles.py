"""A help article as the search sees it, independent of the database."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Article:
    id: int
    language: str
    title: str
    passages: tuple[str, ...]
    sample_questions: tuple[str, ...] = ()
    # Additional evidence for the ranking. They are never quoted.
    translations: tuple[Article, ...] = ()

    @property
    def aligned_versions(self) -> list[Article]:
        """This article, and the translations whose passages correspond to its own by index."""
        return [self, *(t for t in self.translations if len(t.passages) == len(self.passages))]
