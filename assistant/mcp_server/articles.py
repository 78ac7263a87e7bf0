"""Help articles as resources."""

import re

from mcp import MCPError, types

from assistant.help.passages import render_body
from assistant.models import HelpArticle
from bookstore.accounts.bearers import Bearer

URI = "help://{language}/{slug}"
URI_PATTERN = re.compile(URI.format(language="([a-z]{2})", slug=r"([-\w]{1,50})"))
PAGE_SIZE = 100


def list_articles(
    bearer: Bearer, params: types.PaginatedRequestParams | None
) -> types.ListResourcesResult:
    last_id = (params and params.cursor) or "0"
    if not re.fullmatch(r"[0-9]{1,18}", last_id):
        raise MCPError(types.INVALID_PARAMS, "That cursor is not one of ours.")
    published = HelpArticle.objects.filter(published=True, id__gt=last_id).order_by("id")
    articles = list(published.only("language", "slug", "title")[: PAGE_SIZE + 1])
    resources = [
        types.Resource(
            uri=URI.format(language=article.language, slug=article.slug),
            name=f"{article.language}/{article.slug}",
            title=article.title,
            mime_type="text/plain",
        )
        for article in articles[:PAGE_SIZE]
    ]
    cursor = str(articles[PAGE_SIZE - 1].id) if len(articles) > PAGE_SIZE else None
    return types.ListResourcesResult(resources=resources, next_cursor=cursor)


def list_templates(bearer: Bearer, params: object) -> types.ListResourceTemplatesResult:
    template = types.ResourceTemplate(name="help_article", uri_template=URI, mime_type="text/plain")
    return types.ListResourceTemplatesResult(resource_templates=[template])


def read_article(
    bearer: Bearer, params: types.ReadResourceRequestParams
) -> types.ReadResourceResult:
    match = URI_PATTERN.fullmatch(params.uri)
    published = HelpArticle.objects.filter(published=True)
    article = published.filter(language=match[1], slug=match[2]).first() if match else None
    if article is None:
        raise MCPError(types.INVALID_PARAMS, "There is no such article.")
    text = f"{article.title}\n\n{render_body(article)}"
    contents = types.TextResourceContents(uri=params.uri, text=text, mime_type="text/plain")
    return types.ReadResourceResult(contents=[contents])
