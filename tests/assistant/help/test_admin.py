from assistant.models import HelpArticle

ADD_URL = "/admin/assistant/helparticle/add/"
FORM = {"title": "Returns", "slug": "returns", "language": "en", "published": "on"}


def test_saved_article_is_rendered_for_customers(admin, ada, client_of):
    client_of(admin).post(
        ADD_URL, FORM | {"body": "Within {return_days} days.\r\n\r\n<b>Free</b>."}
    )
    page = client_of(ada).get("/help/en/returns/").text
    assert "Within 14 days." in page
    assert "&lt;b&gt;Free" in page


def test_unknown_placeholder_is_rejected_and_the_body_preserved(admin, client_of):
    page = client_of(admin).post(ADD_URL, FORM | {"body": "Within {return_day} days."}).text
    assert "{return_day} is not a placeholder" in page
    assert "Within {return_day} days." in page
    assert not HelpArticle.objects.exists()


def test_duplicate_slug_and_language_is_rejected(admin, client_of):
    responses = [client_of(admin).post(ADD_URL, FORM | {"body": "Text."}) for _ in range(2)]
    assert [response.status_code for response in responses] == [302, 200]
    assert HelpArticle.objects.count() == 1


def test_auditor_cannot_add_an_article(auditor, client_of):
    assert client_of(auditor).post(ADD_URL, FORM | {"body": "Text."}).status_code == 403
