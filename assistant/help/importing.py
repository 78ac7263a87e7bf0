"""Imports Markdown, HTML and text files as plain-text help articles."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import IO

from anyascii import anyascii
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.text import slugify
from django.utils.translation import gettext as _
from markdown_it import MarkdownIt
lazy from bs4 import BeautifulSoup, Tag
lazy from bs4.element import NavigableString, PageElement

from assistant.help.passages import escape_placeholders, split_paragraphs
from assistant.models import HelpArticle

MAX_FILE_BYTES = 2_000_000
MAX_SLUG_LENGTH, MAX_TITLE_LENGTH, MAX_BODY_LENGTH = 50, 200, 20_000
FRONT_MATTER = re.compile(r"\A\s*---[^\S\n]*\n(\w+:.*?)\n---[^\S\n]*\n", re.DOTALL)
FRONT_MATTER_TITLE = re.compile(r"^title:[ \"']*(.*?)[ \"']*$", re.MULTILINE)
# `hidden` is not listed: collapsed FAQ answers have it.
EXCLUDED_SELECTOR = (
    "head, title, script, style, noscript, template, svg, iframe, nav, input, select, textarea, "
    "form button, [role=navigation], [role=banner], [role=contentinfo], [role=search], "
    ".breadcrumb, .breadcrumbs"
)
HEADING_TAGS = {"h1", "h2", "h3", "h4", "h5", "h6", "dt", "summary"}
BLOCK_TAGS = HEADING_TAGS | {
    *("html", "body", "main", "article", "section", "header", "footer", "aside", "div", "p"),
    *("blockquote", "address", "details", "figure", "form", "dl", "dd", "hr", "pre"),
    *("ul", "ol", "li", "table", "caption", "thead", "tbody", "tfoot", "tr", "td", "th"),
}


def import_articles(files: Iterable[tuple[str, IO[bytes]]], language: str) -> Counter[str]:
    """Import every (file name, stream) pair, or raise ValidationError and import none.

    Return the counts of "created" and "updated". An update keeps `questions` and `published`.
    """
    articles: dict[str, HelpArticle] = {}
    errors = []
    for name, stream in files:
        try:
            article = _parse_article(name, stream.read(MAX_FILE_BYTES + 1), language)
            if articles.setdefault(article.slug, article) is not article:
                raise ValueError(_("Another file has the slug %(slug)s.") % {"slug": article.slug})
        except ValueError as error:
            errors.append(f"{name}: {error}")
    if errors:
        raise ValidationError(errors)
    with transaction.atomic():
        updated_count = HelpArticle.objects.filter(language=language, slug__in=articles).count()
        HelpArticle.objects.bulk_create(
            articles.values(),
            update_conflicts=True,
            unique_fields=["slug", "language"],
            update_fields=["title", "body"],
        )
    return Counter(created=len(articles) - updated_count, updated=updated_count)


def format_import_summary(counts: Counter[str]) -> str:
    return _("Articles imported: %(created)s new, %(updated)s updated.") % counts


def _parse_article(name: str, content: bytes, language: str) -> HelpArticle:
    stem = name.partition(".")[0]
    slug = stem if re.fullmatch(r"[\w-]+", stem, re.ASCII) else slugify(anyascii(stem))
    if not 0 < len(slug) <= MAX_SLUG_LENGTH:
        raise ValueError(_("The file name must have 1 to 50 characters before its first dot."))
    if not (parser := PARSERS.get(PurePath(name).suffix.lower())):
        message = _("The file name must end in one of: %(suffixes)s.")
        raise ValueError(message % {"suffixes": ", ".join(PARSERS)})
    try:
        title, paragraphs = parser(_decode_text(content))
    except RecursionError:
        raise ValueError(_("The markup is nested too deeply.")) from None
    if not (body := escape_placeholders("\n\n".join(paragraphs))):
        raise ValueError(_("The file has no text besides its title."))
    if len(body) > MAX_BODY_LENGTH:
        message = _("An article can have up to %(limit)s characters. Split the file.")
        raise ValueError(message % {"limit": MAX_BODY_LENGTH})
    title = " ".join((title or re.sub(r"[-_]", " ", stem).capitalize()).split())
    return HelpArticle(slug=slug, language=language, title=title[:MAX_TITLE_LENGTH], body=body)


def _decode_text(content: bytes) -> str:
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(_("The file is larger than 2 MB."))
    try:
        if "\0" not in (text := content.decode("utf-8-sig")):
            return re.sub(r"\r\n?", "\n", text)
    except UnicodeDecodeError:
        pass
    raise ValueError(_("The file is not UTF-8 text. Save it as UTF-8."))


def _parse_text(text: str) -> tuple[str, list[str]]:
    """The first paragraph is the title if it is one short line that is not a sentence."""
    lines = text.replace("\N{NO-BREAK SPACE}", " ").split("\n")
    paragraphs = split_paragraphs("\n".join(map(str.rstrip, lines)))
    if len(paragraphs) > 1 and re.fullmatch(r".{0,99}[^.:\n]", paragraphs[0]):
        return paragraphs[0], paragraphs[1:]
    return "", paragraphs


def _parse_markdown(text: str) -> tuple[str, list[str]]:
    front_matter = FRONT_MATTER.match(text)
    declared_title = FRONT_MATTER_TITLE.search(front_matter[1]) if front_matter else None
    html = MarkdownIt("commonmark").enable("table").render(FRONT_MATTER.sub("", text))
    title, paragraphs = _parse_html(html)
    return title or (declared_title[1] if declared_title else ""), paragraphs


def _parse_html(html: str) -> tuple[str, list[str]]:
    document = BeautifulSoup(html, "html.parser")
    title = document.title.get_text() if document.title else ""
    for element in document.select(EXCLUDED_SELECTOR):
        element.extract()
    root = document.select_one("main, [role=main]") or document
    # Inside the content, these elements hold its heading and notes, and not the site's.
    for element in root.select("header, footer, aside"):
        if not element.find_parent(["main", "article", "section"]) and root is document:
            element.extract()
    if heading := root.find("h1"):
        title = heading.extract().get_text()
    paragraphs: list[str] = []
    is_continued = False
    for tag_name, text in _render_blocks(root):
        # The chat answers with one paragraph, so a heading or a lead-in joins what follows it.
        if is_continued:
            paragraphs[-1] += f"\n{text}"
        else:
            paragraphs.append(text)
        is_continued = tag_name in HEADING_TAGS or text.endswith(":")
    return title.strip(), paragraphs


def _render_blocks(parent: Tag) -> Iterator[tuple[str, str]]:
    """Yield the tag name and the text of each non-empty block."""
    inline_text = ""
    for child in [*parent.children, None]:
        is_block = isinstance(child, Tag) and (child.name in BLOCK_TAGS or child.find(BLOCK_TAGS))
        if child is not None and not is_block:
            inline_text += _render_inline(child)
            continue
        lines = "\n".join(" ".join(line.split()) for line in inline_text.split("\n"))
        yield from ((parent.name, paragraph) for paragraph in split_paragraphs(lines))
        inline_text = ""
        if not isinstance(child, Tag):
            continue
        if child.name not in BLOCK_RENDERERS:
            yield from _render_blocks(child)
        elif text := "\n".join(filter(str.strip, BLOCK_RENDERERS[child.name](child))):
            yield child.name, text


def _render_inline(node: PageElement) -> str:
    if not isinstance(node, Tag):
        # The subclasses are comments and declarations.
        return re.sub(r"\s+", " ", node) if type(node) is NavigableString else ""
    if node.name == "br":
        return "\n"
    text = "".join(map(_render_inline, node.children))
    target = re.sub(r"^(mailto|tel):", "", str(node.get("href", "")).strip())
    is_useful = target and not target.lower().startswith(("#", "javascript:", "data:"))
    return f"{text} ({target})" if is_useful and text.strip() and target not in text else text


def _render_list(element: Tag) -> Iterator[str]:
    start = str(element.get("start", ""))
    number = int(start) if start.isdecimal() else 1
    for child in element.find_all(recursive=False):
        if text := "\n".join(text for _name, text in _render_blocks(child)):
            marker = f"{number}." if element.name == "ol" else "-"
            yield f"{marker} {text}".replace("\n", "\n  ")
            number += 1


def _render_table(table: Tag) -> Iterator[str]:
    """One line for each row, with each cell under its column's heading."""
    headings: list[str] = []
    if table.caption:
        yield _render_cell(table.caption)
    rows = [row for row in table.find_all("tr") if row.find_parent("table") is table]
    for index, row in enumerate(rows):
        cells = row.find_all(["th", "td"], recursive=False)
        texts = list(map(_render_cell, cells))
        if index == 0 and len(rows) > 1 and all(cell.name == "th" for cell in cells):
            headings = texts
        elif len(texts) == len(headings):
            pairs = zip(headings, texts, strict=True)
            yield "; ".join(f"{name}: {text}" if name else text for name, text in pairs if text)
        else:
            yield " | ".join(filter(None, texts))


def _render_cell(cell: Tag) -> str:
    return " ".join(text for _name, text in _render_blocks(cell)).replace("\n", " ")


def _render_preformatted(element: Tag) -> Iterator[str]:
    yield from element.get_text().splitlines()


BLOCK_RENDERERS = {
    "ul": _render_list,
    "ol": _render_list,
    "table": _render_table,
    "pre": _render_preformatted,
}
PARSERS = {
    ".md": _parse_markdown,
    ".markdown": _parse_markdown,
    ".html": _parse_html,
    ".htm": _parse_html,
    ".txt": _parse_text,
}
