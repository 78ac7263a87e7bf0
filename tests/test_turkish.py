"""The Turkish message catalog, and the pages, replies and mail rendered with it."""

import gettext
import os
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal
from html import unescape
from pathlib import Path

import django
import pytest
from babel.messages.pofile import read_po
from django.conf import settings
from django.utils import translation

from assistant.models import Turn
from assistant.replies.messages import REFUND
from assistant.replies.orders import format_order_numbers
from bookstore.integrations.mail.tasks import send_mail
from bookstore.models import Order, Refund, Review
from reviews.monitoring.days import aggregate_days
from tests.assistant.web.pages import extract_text, get_chat_url
from tests.support.actions import cancel_via_card, click_card
from tests.support.agent import build_call_step
from tests.support.page_urls import create_page_urls

CATALOG_PATH = "tr/LC_MESSAGES/django.po"
PO_FILE = settings.LOCALE_PATHS[0] / CATALOG_PATH
SOURCES = ["assistant", "audit", "bookstore", "reviews", "templates"]
# Placeholders, tags and command-line options, which a translation must preserve.
VERBATIM = re.compile(r"%\(\w+\)[sd]|%%|</?\w[^>]*>|--[a-z-]+")
# The project's catalog overrides Django's for the same msgid. These overrides are intentional.
OVERRIDDEN_MESSAGES = {"Filter", "Home", "Messages", "Order", "name", "staff status"}


def read_catalog(path):
    with path.open("rb") as file:
        return read_po(file, abort_invalid=True)


def iterate_translations():
    """Each English text with its Turkish, a pair for each plural form."""
    for entry in read_catalog(PO_FILE):
        if entry.pluralizable:
            yield from zip(entry.id, entry.string, strict=True)
        elif entry.id:
            yield entry.id, entry.string


@pytest.fixture
def create_turkish_client(client_of):
    def create_client(user):
        client = client_of(user)
        client.defaults["HTTP_ACCEPT_LANGUAGE"] = "tr-TR,tr;q=0.9,en;q=0.8"
        return client

    return create_client


def test_catalog_matches_the_extracted_messages(tmp_path):
    if not shutil.which("xgettext"):
        abort = pytest.fail if os.environ.get("CI") else pytest.skip
        abort("Message extraction needs xgettext on PATH.")
    for directory in SOURCES:
        ignore = shutil.ignore_patterns("locale", "__pycache__")
        shutil.copytree(settings.BASE_DIR / directory, tmp_path / directory, ignore=ignore)
    (tmp_path / "locale").mkdir()

    command = [sys.executable, "-m", "django", "makemessages", "--locale", "tr"]
    subprocess.run(command, cwd=tmp_path, env={"PATH": os.environ["PATH"]}, check=True)

    extracted, committed = (
        {(entry.context, entry.id) for entry in read_catalog(path)}
        for path in (tmp_path / "locale" / CATALOG_PATH, PO_FILE)
    )
    assert extracted == committed, "Run `make messages`."


def test_every_message_is_translated():
    catalog = read_catalog(PO_FILE)

    assert [english for english, turkish in iterate_translations() if not turkish] == []
    assert [entry.id for entry in catalog if entry.fuzzy] == []
    assert not catalog.obsolete


def test_compiled_catalog_matches_the_po_file():
    with PO_FILE.with_suffix(".mo").open("rb") as file:
        compiled = gettext.GNUTranslations(file)

    for entry in filter(lambda entry: entry.id, read_catalog(PO_FILE)):
        prefix = f"{entry.context}\x04" if entry.context else ""
        if entry.pluralizable:
            actual = tuple(compiled.ngettext(prefix + entry.id[0], "", n) for n in (1, 2))
        else:
            actual = compiled.gettext(prefix + entry.id)
        assert actual == entry.string, "Run `make messages`."


def test_translations_preserve_placeholders_tags_and_options():
    for english, turkish in iterate_translations():
        assert set(VERBATIM.findall(turkish)) == set(VERBATIM.findall(english)), english


def test_no_placeholder_has_a_suffix():
    """It would have to agree with the value: 1042'yi, but 1045'i."""
    assert [
        turkish for _, turkish in iterate_translations() if re.search(r"%\(\w+\)s['’\w]", turkish)
    ] == []


def test_no_translation_starts_with_lowercase_i():
    """Django capitalises labels the English way, which makes "Iptal" of "iptal"."""
    assert [turkish for _, turkish in iterate_translations() if turkish.startswith("i")] == []


def test_iade_is_used_only_for_book_returns():
    for english, turkish in iterate_translations():
        assert re.search("(?i)return|books", english) or not re.search("[iİ]ade", turkish), english


def test_only_listed_django_messages_are_overridden():
    project_messages = {(entry.context, entry.id): entry.string for entry in read_catalog(PO_FILE)}
    directories = ["conf", "contrib/admin", "contrib/auth"]

    overridden = {
        entry.id
        for directory in directories
        for entry in read_catalog(
            Path(django.__file__).parent / directory / "locale" / CATALOG_PATH
        )
        if entry.id
        and project_messages.get((entry.context, entry.id), entry.string) != entry.string
    }

    assert overridden == OVERRIDDEN_MESSAGES


def test_only_a_paid_refund_is_called_paid():
    with translation.override("tr"):
        paid = [name for name, line in REFUND.items() if re.search("ödendi|yapıldı", str(line))]

    assert paid == ["paid"]


def test_format_order_numbers_in_turkish():
    with translation.override("tr"):
        assert format_order_numbers(["1042"]) == "1042 numaralı sipariş"
        assert (
            format_order_numbers(["1042", "1044", "1047"])
            == "1042, 1044 ve 1047 numaralı siparişler"
        )


def test_a_turkish_message_gets_a_turkish_reply_card_and_mail(agent, ada, client_of, mailoutbox):
    """Ada's account and browser are English: the message alone decides."""
    step = build_call_step("preview_cancellation", numbers=["1042"])
    turn = agent.say(ada, "1042 numaralı siparişimi iptal etmek istiyorum", step)

    page = extract_text(client_of(ada).get(get_chat_url(turn)))
    assert "1042 numaralı sipariş için iptal işlemini kendiniz yapabilirsiniz." in page
    assert "Geri ödeme 650,00 TRY Siparişi iptal et" in page

    click_card(ada, turn.cards.get())
    send_mail()
    (mail,) = mailoutbox
    assert mail.subject == "1042 numaralı sipariş iptal edildi"
    assert "Size 650,00 TRY geri ödenecek." in mail.body


def test_money_and_dates_are_localized_in_pages_but_not_in_json(deniz, create_turkish_client):
    Order.objects.update(placed_at=datetime(2026, 8, 14, 9, tzinfo=UTC))
    client = create_turkish_client(deniz)

    page = extract_text(client.get("/orders/"))
    assert "6.400,00 TRY" in page
    assert "14 Ağustos 2026" in page

    order = client.get("/api/v1/orders/1049/").json()
    assert (order["total"], order["status"]) == ("6400.00", "processing")
    assert order["placed_at"].startswith("2026-08-14T")


def test_every_page_is_in_turkish(users, ada, create_turkish_client):
    paths = create_page_urls(ada)
    Turn.objects.update(language="tr")
    aggregate_days()
    english = {
        text for text, turkish in iterate_translations() if text != turkish and text != text.lower()
    }

    for name, pages in paths.items():
        client = create_turkish_client(users[name])
        for path in pages.values():
            response = client.get(path, follow=True)
            response.close()
            assert (response.status_code, response["Content-Language"]) == (200, "tr"), path
            if "html" not in response["Content-Type"]:
                continue
            texts = {unescape(text).strip() for text in re.split("<[^>]*>", response.text)}
            assert '<html lang="tr"' in response.text, path
            # "Support" is also the name of a group.
            assert texts & english <= {"Support"}, path
            # A browser reads these as numbers, and only with a decimal point.
            numbers = r' (?:value|min|max|c?[xy]\d?|width|height|data-[\w-]+)="[\d.]+,\d+"'
            assert re.findall(numbers, response.text) == [], path


def test_an_agent_switches_admin_to_turkish(support, client_of):
    client = client_of(support)
    assert 'name="language" value="tr"' in client.get("/admin/").text

    page = client.post("/language/", {"language": "tr", "next": "/admin/"}, follow=True)

    assert "Onay kuyruğu" in extract_text(page)


def test_a_fractional_refund_is_approved_in_turkish(
    ada, support, make_order, create_turkish_client
):
    cancel_via_card(ada, make_order(ada, Decimal("1234.56")))
    client = create_turkish_client(support)
    path = f"/admin/bookstore/review/{Review.objects.get().pk}/change/"
    page = client.get(path).text
    assert "Onayla: 1.234,56 TRY" in page

    amount = re.search(r'name="amount" value="([^"]*)"', page)[1]
    client.post(path, {"step": "approve", "amount": amount})

    assert Refund.objects.values_list("status", "amount").get() == ("due", Decimal("1234.56"))
