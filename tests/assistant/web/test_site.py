"""Help, the language switch, the error pages and /healthz."""

from django.test import RequestFactory
from django.views.defaults import server_error

from assistant.models import HelpArticle
from assistant.turns import health
from bookstore.models import Customer
from tests.assistant.web.pages import extract_text


def create_article(slug, language, title, **fields):
    body = "Within {return_days} days.\n\n<b>Second</b>"
    HelpArticle.objects.create(slug=slug, language=language, title=title, body=body, **fields)


def test_anyone_reads_a_published_article_with_the_policys_values(client, db):
    create_article("returns", "en", "Returns")
    create_article("draft", "en", "Draft", published=False)
    assert "Within 14 days.<b>Second</b>" in extract_text(client.get("/help/en/returns/"))
    for path in ("en/draft", "tr/returns", "%00/returns"):
        assert client.get(f"/help/{path}/").status_code == 404
    assert "Draft" not in extract_text(client.get("/help/"))


def test_help_is_in_the_customers_language_where_it_has_been_translated(client, db):
    create_article("returns", "en", "Returning books")
    create_article("returns", "tr", "Kitap iadesi")
    create_article("gifts", "en", "Gift wrap")
    listed = extract_text(client.get("/help/", headers={"Accept-Language": "tr"}))
    assert "Kitap iadesi" in listed and "Gift wrap" in listed and "Returning" not in listed
    assert 'name="next" value="/help/tr/returns/"' in client.get("/help/en/returns/").text


def test_the_language_switch_holds_for_pages_and_mail(client_of, ada):
    client = client_of(ada)
    page = client.post("/language/", {"language": "tr", "next": "/orders/"}, follow=True)
    assert '<html lang="tr">' in page.text and "1.450,00 TRY" in extract_text(page)
    assert Customer.objects.get(pk=ada.pk).language == "tr"
    assert client.post("/language/", {"language": "xx"}).status_code == 400


def test_pages_carry_the_shops_name_and_a_link_back(client, db, settings):
    settings.SHOP_NAME, settings.SHOP_URL = "Moda Books", "https://shop.example/"
    page = client.get("/no-such-page/")
    assert "We can't find that page · Moda Books" in extract_text(page)
    assert 'href="https://shop.example/"' in page.text


def test_the_server_error_page_needs_no_request_and_no_database():
    assert "went wrong on our side" in extract_text(server_error(RequestFactory().get("/")))


def test_healthz_waits_for_a_worker_but_not_for_the_model(client, db):
    assert client.get("/healthz").status_code == 503
    health.report_state("quick", "ready")
    response = client.get("/healthz")
    assert (response.status_code, response.json()) == (200, {"model": "down"})
