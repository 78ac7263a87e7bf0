"""Staff read labels and true states. A stored code appears only inside a <code> element."""

import re
from html import unescape

from django.conf import settings

from assistant.tools.registry import TOOLS
from audit.codes import AuditAction, AuditResult
from bookstore.models import Review
from bookstore.orders.services.decisions import approve_review, get_terms
from bookstore.orders.services.payments import report_failed, report_paid, retry_refund
from bookstore.orders.services.returns import accept_return, receive_return
from reviews.desk.copy_states import list_line_states
from reviews.desk.labels import ACTION_LABELS, RESULT_LABELS
from reviews.desk.mail_log import MAIL_LABELS
from reviews.monitoring.days import aggregate_days
from reviews.monitoring.summaries import summarize_conversations
from tests.reviews.test_every_admin_page import PAGES, get_admin_url, rows  # noqa: F401
from tests.support.actions import as_staff, cancel_via_card, click_card, create_card, get_order
from tests.support.month import fill_month

HIDDEN_ELEMENT = re.compile(r"<(code|script|textarea)\b.*?</\1>", re.DOTALL)
RAW_CODE = re.compile(r"\b[a-z]+_[a-z_]+\b|\b(?:order|refund)\.[a-z]+\b|\bNone\b(?! in)|%\(\w+\)s")


def find_raw_codes(html):
    text = unescape(re.sub(r"<[^>]*>", " ", HIDDEN_ELEMENT.sub("", html)))
    # The placeholders of help articles are typed as they are shown.
    return set(RAW_CODE.findall(re.sub(r"\{\w+\}", "", text)))


def test_raw_code_detector_reads_only_visible_text():
    html = '<td class="a_b">refund_news order.held None <code>c_d</code></td>'

    assert find_raw_codes(html) == {"refund_news", "order.held", "None"}


def test_no_admin_page_shows_a_raw_code(rows, users, superuser_sql, client_of):  # noqa: F811
    fill_month(superuser_sql, users, days=4)
    aggregate_days()
    summarize_conversations()
    client, found = client_of(users["admin"]), {}
    urls = [get_admin_url(name, row, rows) for name, (_roles, row) in PAGES.items()]
    urls += [f"{url}?stage=all" for url in urls if url.count("/") == 4]
    urls += [f"/admin/bookstore/review/{review.pk}/change/" for review in Review.objects.all()]
    urls += [f"/admin/audit/auditentry/?decision={decision}" for decision in ("denied", "error")]

    for url in urls:
        response = client.get(url)
        if response.streaming:
            response.close()
        elif "html" in response["Content-Type"] and (codes := find_raw_codes(response.text)):
            found[url] = codes

    assert found == {}


def test_every_stored_code_has_a_label():
    templates = {file.stem for file in (settings.BASE_DIR / "templates/mail").glob("*.txt")}

    assert {*AuditAction, *TOOLS} - ACTION_LABELS.keys() == set()
    assert {*AuditResult} - RESULT_LABELS.keys() == set()
    assert templates - {"to_customer"} == MAIL_LABELS.keys()


def test_payment_request_is_done_only_once_it_is_paid(ada, support, client_of):
    cancel_via_card(ada, 1042)
    order, actor = get_order(1042), as_staff(support)
    requests = order.events.filter(kind="refund.due").order_by("id")

    report_failed(request=requests.get(), reason="Card expired", actor=actor)
    page = client_of(support).get(f"/admin/bookstore/todo/{requests.get().pk}/change/").text
    assert '<span class="badge bad">payment failed</span>' in page
    assert "<dt>Done</dt>" not in page

    retry_refund(refund=order.refunds.get(), attempt=2, actor=actor)
    requests.filter(status="open").update(channel="webhook", status="done")
    assert requests.last().get_status_display() == "sent, not paid"

    report_paid(request=requests.last(), reference="EFT-1", actor=actor)
    assert [event.get_status_display() for event in requests.all()] == ["payment failed", "done"]


def test_copy_state_follows_a_return_to_its_payment(deniz, support):
    def list_states():
        return [states for _line, states in list_line_states(get_order(1038))]

    order, actor = get_order(1038), as_staff(support)
    first, second = order.lines.values_list("pk", flat=True)
    click_card(deniz, create_card(deniz, 1038, "return"), copies={first: 1, second: 1})
    assert list_states() == [["1 in a return"], ["1 in a return"]]

    review, copies = order.reviews.get(), {first: 1, second: 0}
    accept_return(review=review, actor=actor)
    receive_return(review=review, actor=actor)
    amount = get_terms(review, copies).amount
    approve_review(review=review, amount=amount, copies=copies, reason="Missing.", actor=actor)
    assert list_states() == [["1 with a refund owed"], []]

    report_paid(request=order.events.get(kind="refund.due"), reference="EFT-1", actor=actor)
    order.lines.update(refunded_quantity=1)
    assert list_states() == [["1 refunded"], ["1 refunded by the shop"]]
