"""The widget's framing policy, cookies and sign-in."""

import re
import time
from urllib.parse import urlsplit

import pytest
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.core.exceptions import ImproperlyConfigured
from django.test import Client

from assistant.models import Conversation
from bookstore.accounts import magic_link_views, tasks
from bookstore.accounts.magic_links import LINK_SECONDS, build_storefront_link
from bookstore.accounts.rate_limits import enforce_limits
from bookstore.integrations.mail.rendering import render_mail
from bookstore.models import Mail
from bookstore.project.settings.widget import parse_origin
from tests.bookstore.accounts.apps import App
from tests.support.actions import get_audit_rows

SHOP = "https://shop.example"
FRAMED = {"Sec-Fetch-Dest": "iframe", "Sec-Fetch-Site": "cross-site"}


@pytest.fixture(autouse=True)
def widget_settings(settings, monkeypatch):
    settings.WIDGET_ORIGINS, settings.DEMO = [SHOP], False

    def run_task(name, *arguments):
        getattr(tasks, name.rpartition(".")[2])(*arguments)

    monkeypatch.setattr(magic_link_views, "enqueue_task", run_task)


@pytest.fixture
def frame(db):
    return Client(headers=FRAMED)


def get_frame_ancestors(response):
    ancestors = re.search("frame-ancestors ([^;]+)", response["Content-Security-Policy"])[1]
    assert ("X-Frame-Options" in response) == (ancestors == "'none'")
    return ancestors


def request_code(client, address, next_url="/"):
    """Return the code and the link of the resulting mail."""
    response = client.post("/widget/sign-in/", {"email": address, "next": next_url})
    assert response.url == "/widget/code/"
    body = render_mail(Mail.objects.latest("id")).body
    return re.search(r"^\d{8}$", body, re.MULTILINE)[0], re.search(r"/accounts/link/\S+", body)[0]


def open_storefront_link(client, address):
    link = urlsplit(build_storefront_link(address))
    response = client.get(f"{link.path}?{link.query}", follow=True)
    if 'id="widget-link"' in response.text:
        client.post(response.redirect_chain[-1][0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://Shop.Example/", SHOP),
        ("https://shop.example:443", SHOP),
        ("http://localhost:3000", "http://localhost:3000"),
        ("https://bücher.example", "https://xn--bcher-kva.example"),
    ],
)
def test_origin_is_normalized(text, expected):
    assert parse_origin(text) == expected


@pytest.mark.parametrize(
    "text", ["*", "shop.example", "https://*.example", f"{SHOP}/books", f"{SHOP};x", "https://"]
)
def test_invalid_origin_is_rejected(text):
    with pytest.raises(ImproperlyConfigured, match="BOOKSTORE_WIDGET_ORIGINS"):
        parse_origin(text)


def test_script_is_under_10_kb_and_sets_no_cookie(client):
    response = client.get("/widget.js")
    assert response["Content-Type"].startswith("text/javascript")
    assert len(response.content) < 10_000
    assert not response.cookies and "public" in response["Cache-Control"]


@pytest.mark.parametrize("path", ["/widget/", "/", "/help/", "/widget/sign-in/"])
def test_only_listed_origins_may_frame_chat(frame, settings, path):
    assert get_frame_ancestors(frame.get(path)) == SHOP
    settings.WIDGET_ORIGINS = []
    assert get_frame_ancestors(frame.get(path)) == "'none'"


def test_page_without_clickjacking_guard_cannot_be_framed(client, db):
    response = client.get("/")
    assert "widget-frame.js" not in response.text
    assert get_frame_ancestors(response) == "'none'"


def test_admin_sign_in_and_consent_cannot_be_framed(frame, client_of, ada, admin, settings):
    # Outside the demo, staff need a second factor.
    settings.DEMO = True
    responses = [
        *(frame.get(f"/accounts/{name}/") for name in ("login", "email", "link")),
        frame.get("/admin/login/"),
        client_of(admin).get("/admin/", headers=FRAMED),
        client_of(ada).get(App(ada).consent_url(), headers=FRAMED),
        client_of(ada).get("/accounts/apps/", headers=FRAMED),
    ]
    assert [response.status_code for response in responses] == [302] * 3 + [200] * 4
    assert {get_frame_ancestors(response) for response in responses} == {"'none'"}
    assert 'type="password"' not in frame.get("/accounts/login/", follow=True).text


@pytest.mark.parametrize("lacks_second_factor", [False, True])
def test_staff_session_is_neither_used_nor_replaced_in_frame(
    client_of, admin, ada, settings, lacks_second_factor
):
    settings.DEMO = not lacks_second_factor
    client = client_of(admin)
    assert "signed in as staff" in client.get("/", headers=FRAMED).text
    client.post(f"/widget/link/?{urlsplit(build_storefront_link(ada.email)).query}", headers=FRAMED)
    assert get_user(client) == admin


@pytest.mark.parametrize(("site", "is_partitioned"), [("cross-site", True), ("same-site", False)])
def test_cookies_are_partitioned_only_under_another_site(client, db, site, is_partitioned):
    client.get("/widget/", headers=FRAMED | {"Sec-Fetch-Site": site})
    client.post("/api/v1/conversations/")
    for name in ("csrftoken", "sessionid"):
        cookie = client.cookies[name]
        assert bool(cookie["partitioned"]) == bool(cookie["secure"]) == is_partitioned
        assert cookie["samesite"] == ("None" if is_partitioned else "Lax")


@pytest.mark.parametrize("path", ["/chat/start/", "/widget/sign-in/", "/widget/code/"])
def test_host_page_cannot_post_even_with_csrf_token(db, path):
    client = Client(enforce_csrf_checks=True, headers=FRAMED)
    token = client.get("/widget/").cookies["csrftoken"].value
    response = client.post(path, {"csrfmiddlewaretoken": token}, headers={"Origin": SHOP})
    assert response.status_code == 403


@pytest.mark.parametrize(("color", "expected"), [("7a2e3b", "7a2e3b"), ("red;x", "")])
def test_start_page_stores_language_and_valid_color(frame, color, expected):
    frame.get("/widget/", {"language": "tr", "color": color})
    page = frame.get("/").text
    assert '<html lang="tr">' in page and f'data-color="{expected}"' in page


def test_code_signs_in_once_and_transfers_guest_chat(frame, ada):
    frame.get("/")
    chat_id = frame.post("/api/v1/conversations/").json()["id"]
    next_url = f"/chat/{chat_id}/resume/"
    code, _link = request_code(frame, "ADA@example.com", next_url)
    assert frame.get("/widget/resume/").url == "/widget/code/"
    replay = Client(headers=FRAMED)
    replay.cookies["widget_code_request"] = frame.cookies["widget_code_request"].value

    form = {"code": f" {code[:4]} {code[4:]}", "next": next_url}
    assert frame.post("/widget/code/", form).url == next_url
    assert get_user(frame) == ada
    assert Conversation.objects.get(id=chat_id).customer_id == ada.pk
    assert replay.post("/widget/code/", form).status_code == 403
    assert get_audit_rows("arguments", "decision", tool="sign_in") == [
        ({"link": "code"}, "allowed"),
        ({"link": "code"}, "denied"),
    ]


def test_opening_link_elsewhere_does_not_sign_in_requesting_frame(frame, client, ada):
    _code, link = request_code(frame, ada.email)
    client.post(link)
    assert get_user(client) == ada
    frame.get("/widget/resume/", follow=True)
    assert not get_user(frame).is_authenticated


def test_code_is_bound_to_its_request(frame, ada, grace):
    own_code, _link = request_code(frame, grace.email)
    request_code(frame, ada.email)
    assert frame.post("/widget/code/", {"code": own_code}).status_code == 403
    assert not get_user(frame).is_authenticated


def test_sixth_guess_is_refused_even_if_correct(frame, ada, monkeypatch):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    code, _link = request_code(frame, ada.email)
    guesses = [*[f"{(int(code) + 1) % 10**8:08}"] * 5, code]
    statuses = [frame.post("/widget/code/", {"code": guess}).status_code for guess in guesses]
    assert statuses == [403] * 5 + [429]


def test_spellings_of_an_address_share_its_limits(frame, ada, monkeypatch):
    User.objects.filter(pk=ada.pk).update(email="elif@example.com")
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    for _ in range(20):
        enforce_limits(("code-account", "elif@example.com", "20/d"))
    for address in ("elif@example.com", "ELIF@example.com", "ELİF@example.com"):
        code, _link = request_code(frame, address)
        assert frame.post("/widget/code/", {"code": code}).status_code == 429
    assert Mail.objects.count() == 3
    assert frame.post("/widget/sign-in/", {"email": "elİf@example.com"}).status_code == 429


def test_expired_code_is_refused(frame, ada, monkeypatch):
    code, _link = request_code(frame, ada.email)
    later = time.time() + LINK_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert "The code has expired." in frame.post("/widget/code/", {"code": code}).text
    assert not get_user(frame).is_authenticated


def test_code_page_does_not_reveal_unknown_address(frame):
    page = frame.post("/widget/sign-in/", {"email": "nobody@example.com"}, follow=True)
    assert "a code is on its way" in page.text and not Mail.objects.exists()


@pytest.mark.parametrize(
    ("address", "expected"), [("grace@example.com", "grace"), ("new@example.com", ""), (None, "")]
)
def test_storefront_session_follows_storefront(frame, ada, grace, address, expected):
    open_storefront_link(frame, ada.email)
    assert get_user(frame) == ada
    open_storefront_link(frame, address)
    assert get_user(frame).get_username() == expected


def test_storefront_guest_keeps_session_begun_by_code(frame, ada):
    frame.post("/widget/code/", {"code": request_code(frame, ada.email)[0]})
    open_storefront_link(frame, None)
    assert get_user(frame) == ada


def test_link_signs_in_without_click_only_from_storefront_in_frame(frame, client, ada):
    frame.post(request_code(frame, ada.email)[1].replace("/accounts/", "/widget/"))
    client.post(f"/widget/link/?{urlsplit(build_storefront_link(ada.email)).query}")
    assert not get_user(frame).is_authenticated and not get_user(client).is_authenticated


def test_storefront_page_exists_only_in_demo(client, frame, settings):
    assert client.get("/demo/").status_code == 404
    settings.DEMO = True
    assert 'src="/widget.js"' in client.get("/demo/").text
    assert get_frame_ancestors(frame.get("/widget/")) == f"{SHOP} 'self'"
