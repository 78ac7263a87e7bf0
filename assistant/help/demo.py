"""The demo shop's help articles."""

import tomllib

from assistant.languages import LANGUAGES, read_language_file
from assistant.models import HelpArticle


def seed_articles() -> None:
    """Existing articles keep their edits."""
    articles = [
        HelpArticle(
            slug=slug,
            language=code,
            title=article["title"],
            body="\n\n".join(article["passages"]),
            questions="\n".join(article["questions"]),
        )
        for code in (language.code for language in LANGUAGES)
        for slug, article in tomllib.loads(read_language_file(code, "demo_articles.toml")).items()
    ]
    HelpArticle.objects.bulk_create(articles, ignore_conflicts=True)
