import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from assistant.help.passages import render_body
from assistant.models import HelpArticle

UPLOAD_URL = "/admin/assistant/helparticle/upload/"
MARKDOWN = """---
layout: page
---
# Delivery

We ship **daily**,
by [courier](https://example.com/c).

## Prices

| Zone | Price |
|---|---|
| Home | 50 TRY |

You need:

1. An address
   - with a postcode
2. A phone
"""
HTML = """<!doctype html><html><head><title>Shop</title><style>p {color: red}</style></head><body>
<header><h1>Logo</h1></header><nav><a href="/">Home</a></nav><script>track()</script>
<article><header><h1>Returns</h1></header><!-- draft -->
<p>Write to <a href="mailto:a@example.com">a@example.com</a>.<br>We reply <b>soon</b>.</p>
<details><summary>Is it free?</summary><div hidden>Yes &amp; fast.</div></details></article>
<footer>Copyright</footer></body></html>"""


@pytest.fixture
def import_files(db, tmp_path):
    def run_command(files):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        call_command("import_help", *(tmp_path / name for name in files), "--language", "en")

    return run_command


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "delivery.en.md",
            MARKDOWN,
            (
                "delivery",
                "Delivery",
                "We ship daily, by courier (https://example.com/c).\n\n"
                "Prices\nZone: Home; Price: 50 TRY\n\n"
                "You need:\n1. An address\n  - with a postcode\n2. A phone",
            ),
        ),
        (
            "returns.html",
            HTML,
            (
                "returns",
                "Returns",
                "Write to a@example.com.\nWe reply soon.\n\nIs it free?\nYes & fast.",
            ),
        ),
        ("Açılış saati.txt", "Hours\r\n\r\n9 < 10.", ("acilis-saati", "Hours", "9 < 10.")),
        ("a.txt", "Hours \n \nFrom\u00a09. \nTo 5.", ("a", "Hours", "From 9.\nTo 5.")),
        ("a.md", "\n--- \ntitle: Hours \n--- \nFrom 9.", ("a", "Hours", "From 9.")),
        ("gift-wrap.txt", "It is free.", ("gift-wrap", "Gift wrap", "It is free.")),
    ],
)
def test_file_is_converted_to_plain_text(import_files, name, content, expected):
    import_files({name: content})
    assert HelpArticle.objects.values_list("slug", "title", "body").get() == expected


def test_update_keeps_questions_and_publication(import_files):
    import_files({"a.md": "# Old\n\nOld."})
    HelpArticle.objects.update(questions="Why?", published=False)
    import_files({"a.md": "# New\n\nNew."})
    fields = HelpArticle.objects.values_list("title", "body", "questions", "published")
    assert fields.get() == ("New", "New.", "Why?", False)


def test_braces_stay_literal_and_the_article_stays_editable(import_files, admin, client_of):
    text = "Type {code}, {currency}, {{ name }} or {a, b}."
    import_files({"a.txt": text})
    article = HelpArticle.objects.get()
    assert render_body(article) == text
    form = {"title": "A", "slug": "a", "language": "en", "body": article.body}
    url = f"/admin/assistant/helparticle/{article.pk}/change/"
    assert client_of(admin).post(url, form).status_code == 302


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.pdf", "Text.", "must end in"),
        ("b.md", "# Title", "no text"),
        ("b.md", "ğ".encode("cp1254"), "not UTF-8"),
        ("b.md", "a\0", "not UTF-8"),
        ("b.txt", "x" * 20_001, "Split the file"),
        ("b.txt", "x" * 2_000_001, "2 MB"),
        ("a.txt", "Text.", "Another file"),
        (".md", "Text.", "first dot"),
    ],
    ids=range(8),
)
def test_invalid_file_prevents_the_whole_import(import_files, name, content, message):
    with pytest.raises(CommandError, match=message):
        import_files({"a.md": "Valid.", name: content})
    assert not HelpArticle.objects.exists()


def test_upload_imports_all_files_or_none(admin, auditor, client_of):
    def upload_files(user, *names):
        files = [SimpleUploadedFile(name, b"Metin.") for name in names]
        return client_of(user).post(UPLOAD_URL, {"files": files, "language": "tr"})

    assert UPLOAD_URL in client_of(admin).get("/admin/assistant/helparticle/").text
    assert upload_files(auditor, "a.md").status_code == 403
    assert upload_files(admin).status_code == 400
    response = upload_files(admin, "a.md", "b.pdf")
    assert (response.status_code, "b.pdf: " in response.text) == (400, True)
    assert not HelpArticle.objects.exists()
    assert upload_files(admin, "a.md", "b.txt").status_code == 302
    assert HelpArticle.objects.filter(language="tr").count() == 2
