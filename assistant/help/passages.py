"""An article as customers read it. Its numbers come from the policy, so it cannot go stale."""

import re

from django.conf import settings
from django.utils import translation

from assistant.models import HelpArticle
from bookstore.core.money import format_money

PLACEHOLDER = re.compile(r"\{\s*(\w+)\s*\}")
# Doubled braces are an escape: "{{name}}" is rendered as "{name}".
TEMPLATE_TOKEN = re.compile(rf"\{{(?P<literal>{PLACEHOLDER.pattern})\}}|{PLACEHOLDER.pattern}")
BLANK_LINE = re.compile(r"\n\s*\n")


def get_placeholder_values(language: str) -> dict[str, str]:
    policy = settings.POLICY
    with translation.override(language):
        return {
            "shop_name": settings.SHOP_NAME,
            "currency": policy.currency,
            "return_days": str(policy.return_days),
            "self_service_limit": format_money(policy.self_service_limit, policy.currency),
            "daily_limit": format_money(policy.daily_limit, policy.currency),
            "card_minutes": str(settings.CARD_SECONDS // 60),
        }


def render_body(article: HelpArticle) -> str:
    """Plain text, with a blank line between passages."""
    values = get_placeholder_values(article.language)
    return TEMPLATE_TOKEN.sub(
        lambda match: match["literal"] or values.get(match[3], match[0]), article.body
    )


def find_placeholder_names(body: str) -> list[str]:
    return [match[3] for match in TEMPLATE_TOKEN.finditer(body) if not match["literal"]]


def escape_placeholders(text: str) -> str:
    """Return the body that `render_body` renders as exactly `text`."""
    return PLACEHOLDER.sub(r"{\g<0>}", text)


def split_paragraphs(text: str) -> list[str]:
    return [paragraph.strip() for paragraph in BLANK_LINE.split(text) if paragraph.strip()]


def get_passage(article: HelpArticle, index: int) -> str:
    """Empty if the article no longer has that passage."""
    passages = split_paragraphs(render_body(article))
    return passages[index] if 0 <= index < len(passages) else ""
