"""Audits changes of help articles, which customers read as the shop's own word."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection, transaction

from assistant.models import HelpArticle
from audit.codes import AuditAction, AuditResult
from audit.writer import Actor, Entry, write_entry

FIELDS = ("slug", "language", "title", "body", "questions", "published")


@contextmanager
def audit_article_changes(actor: Actor) -> Iterator[None]:
    """Commit the block with one entry for each article that it creates, changes or deletes."""
    with transaction.atomic():
        with connection.cursor() as cursor:
            # Blocks only other writers, whose changes would be attributed to `actor`.
            cursor.execute("LOCK TABLE assistant_helparticle IN SHARE ROW EXCLUSIVE MODE")
        before = _load_articles()
        yield
        after = _load_articles()
        for pk in sorted(before | after):
            if before.get(pk) != after.get(pk):
                write_entry(_build_entry(actor, before.get(pk, {}), after.get(pk, {})))


def _load_articles() -> dict[int, dict[str, Any]]:
    return {row["id"]: dict(row) for row in HelpArticle.objects.values("id", *FIELDS)}


def _build_entry(actor: Actor, before: dict[str, Any], after: dict[str, Any]) -> Entry:
    article = after or before
    arguments = {name: article[name] for name in ("slug", "language", "published")}
    arguments |= {"article": article["id"], "body_length": len(article["body"])}
    if before and after:
        arguments["changed"] = [name for name in FIELDS if before[name] != after[name]]
        result = AuditResult.UPDATED
    else:
        result = AuditResult.CREATED if after else AuditResult.DELETED
    return Entry(actor, AuditAction.CHANGE_ARTICLE, arguments, result=result)
