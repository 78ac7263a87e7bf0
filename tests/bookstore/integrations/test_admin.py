import csv
import io
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from bookstore.integrations.mail.rendering import render_mail
from bookstore.integrations.tasks import delete_old_uploads, run_uploads
from bookstore.integrations.webhooks import send_due_webhooks
from bookstore.models import Conflict, Mail, Order, OrderImport, Review, ShopEvent
from bookstore.orders.services import decisions
from tests.bookstore.integrations.shop import (
    HEADER,
    build_row,
    get_payment_request,
    get_pending_events,
    get_refund,
)
from tests.support.actions import (
    ADDRESS,
    as_staff,
    cancel_via_card,
    click_card,
    create_card,
    get_audit_rows,
    get_order,
)

ADMIN = "/admin/bookstore"


@pytest.fixture
def support_client(client_of, support):
    return client_of(support)


def post_step(client, event, step, reference="ref-1"):
    page = f"{ADMIN}/{'todo' if event.channel == 'list' else 'shopevent'}/{event.pk}/change/"
    return client.post(page, {"step": step, "reference": reference}, follow=True)


def get_todo_csv(client, query="", **dialect):
    text = b"".join(client.get(f"{ADMIN}/todo/csv/{query}").streaming_content).decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text), **dialect))


def post_upload(client, *rows, **fields):
    file = SimpleUploadedFile("orders.csv", "\n".join([HEADER, *rows]).encode())
    return client.post(f"{ADMIN}/orderimport/add/", {"file": file, **fields})


def test_todo_list_and_csv_show_open_events(support_client, ada, support):
    cancel_via_card(ada, 1042), cancel_via_card(ada, 1045)
    decisions.approve_review(review=Review.objects.get(), amount=1450, actor=as_staff(support))
    click_card(ada, create_card(ada, 1044, "address"), address=ADDRESS | {"name": "=1+1"})
    assert [
        (item["order"], item["action"], item["amount"]) for item in get_todo_csv(support_client)
    ] == [
        *(("1042", "Stop the shipment", ""), ("1042", "Pay the refund", "650.00")),
        *(("1045", "Stop the shipment", ""), ("1045", "Pay the refund", "1450.00")),
        ("1044", "Use the new address", ""),
    ]
    turkish = get_todo_csv(support_client, "?semicolon", delimiter=";")
    assert (turkish[1]["amount"], turkish[-1]["details"][:5]) == ("650,00", "'=1+1")
    assert "Moda Cd. 3" in support_client.get(f"{ADMIN}/todo/").text
    assert len(get_audit_rows("id", tool="export_to_do")) == 2


def test_event_is_completed_once_and_requires_reference(support_client, ada, support):
    cancel_via_card(ada, 1042)
    stop_event, pay_event = ShopEvent.objects.order_by("id")
    assert post_step(support_client, pay_event, "paid", reference=" ").status_code == 409
    assert (
        post_step(support_client, pay_event, "done").status_code
        == post_step(support_client, stop_event, "paid").status_code
        == 409
    )
    assert (
        post_step(support_client, stop_event, "done").status_code
        == post_step(support_client, pay_event, "paid").status_code
        == 200
    )
    assert (get_refund(1042).status, get_refund(1042).reference) == ("paid", "ref-1")
    assert set(ShopEvent.objects.values_list("status", "done_by")) == {("done", support.pk)}
    assert "Do not pay it again" in post_step(support_client, pay_event, "paid").text
    assert get_todo_csv(support_client) == []


def test_reporting_shipped_holds_refund_until_conflict_is_resolved(support_client, ada):
    cancel_via_card(ada, 1042)
    post_step(support_client, ShopEvent.objects.earliest("id"), "shipped")
    assert get_pending_events(1042) == ["refund.held"]
    assert (
        "Do not pay this"
        in support_client.get(f"{ADMIN}/todo/{get_payment_request(1042).pk}/change/").text
    )

    page = f"{ADMIN}/conflict/{Conflict.objects.get().pk}/change/"
    response = support_client.get(page)
    assert "650.00 TRY becomes due" in response.text
    form = {"resolution": "pay", "seen": response.context["state"].seen}
    assert support_client.post(page, form).status_code == 409, "a note is needed"
    assert support_client.post(page, form | {"note": "The parcel came back"}).status_code == 302
    assert [item["details"][:16] for item in get_todo_csv(support_client)] == ["Asked for before"]


def test_a_payment_warns_until_the_shipment_is_stopped(support_client, ada):
    cancel_via_card(ada, 1042)
    stop_event, pay_event = ShopEvent.objects.order_by("id")
    warning = "Stop the shipment first"
    assert warning in support_client.get(f"{ADMIN}/todo/").text
    assert "This comes first" in support_client.get(f"{ADMIN}/todo/{pay_event.pk}/change/").text
    assert [warning in item["details"] for item in get_todo_csv(support_client)] == [False, True]

    post_step(support_client, stop_event, "done")

    assert warning not in support_client.get(f"{ADMIN}/todo/").text
    assert "This comes first" not in support_client.get(f"{ADMIN}/todo/{pay_event.pk}/change/").text


def test_a_refused_failure_reason_is_kept_out_of_the_paid_form(support_client, ada):
    cancel_via_card(ada, 1042)

    context = post_step(support_client, get_payment_request(1042), "failed", "x" * 201).context

    assert context["failed_form"]["reference"].value() == "x" * 201
    assert context["paid_form"]["reference"].value() is None


@pytest.mark.parametrize(
    ("kind", "explanation"),
    [
        ("restored", "may have been paid since"),
        ("address_overtaken", "on its way to the old one"),
        ("unverified_refund", "with no money sent"),
        ("new_doubt", "put the order in doubt"),
    ],
)
def test_a_conflict_is_explained_with_no_outcome_preselected(support_client, kind, explanation):
    conflict = Conflict.objects.create(order=get_order(1042), kind=kind)

    html = support_client.get(f"{ADMIN}/conflict/{conflict.pk}/change/").text

    assert explanation in html
    assert " checked>" not in html


@pytest.mark.parametrize("is_current", [True, False])
def test_selected_resolution_survives_error_unless_state_changed(support_client, is_current):
    url = f"{ADMIN}/conflict/{Conflict.objects.create(order=get_order(1042)).pk}/change/"
    seen = support_client.get(url).context["state"].seen if is_current else "1:0"

    html = support_client.post(url, {"resolution": "noted", "seen": seen}).text

    assert (" checked>" in html) == is_current


def test_including_a_paid_refund_leads_to_a_decision_on_the_held_one(
    support_client, ada, make_order
):
    paid_order = make_order(ada, 1000, refunded_elsewhere=400)
    for status, amount in [("paid", 300), ("held", 500)]:
        paid_order.refunds.create(
            customer_id=ada.pk, kind="return", status=status, amount=amount, currency="TRY"
        )
    conflict = paid_order.conflicts.create(kind="unexplained_refund", amount=400)
    url = f"{ADMIN}/conflict/{conflict.pk}/change/"
    response = support_client.get(url)
    assert "counts 300.00 TRY that we had already recorded as paid" in response.text
    assert "300.00 TRY becomes due" in response.text

    fields = {
        "resolution": "included",
        "seen": response.context["state"].seen,
        "note": "Bank file",
    }
    html = support_client.post(url, fields).text

    assert "Now decide on the held refunds" in html
    assert "500.00 TRY becomes due" in html
    assert "Bank file" in html
    assert " checked>" not in html


def test_cancelled_payment_request_can_be_recorded_as_paid(support_client, shop, ada):
    cancel_via_card(ada, 1042)
    shop.put(1042, status="shipped")
    post_step(support_client, get_payment_request(1042), "paid")
    assert (get_refund(1042).status, get_pending_events(1042)) == ("paid", ["order.cancelled"])


def test_a_failed_refund_is_retried_once(support_client, ada):
    cancel_via_card(ada, 1042)
    post_step(support_client, get_payment_request(1042), "failed", "card closed")
    assert "card closed" in support_client.get(f"{ADMIN}/failedrefund/").text
    page = f"{ADMIN}/failedrefund/{get_refund(1042).pk}/change/"
    assert "What Retry will do" in support_client.get(page).text
    support_client.post(page, {"attempt": 2}), support_client.post(page, {"attempt": 2})
    assert get_pending_events(1042) == ["order.cancelled", "refund.due"]


def test_the_log_shows_attempts_and_a_stuck_webhook_can_be_done_by_hand(
    support_client, receiver, ada
):
    cancel_via_card(ada, 1042)
    stop_event, pay_event = ShopEvent.objects.order_by("id")
    assert (
        post_step(support_client, stop_event, "done").status_code
        == post_step(support_client, pay_event, "failed").status_code
        == 409
    )
    while not ShopEvent.objects.filter(status="stuck"):
        send_due_webhooks()
    assert "Webhooks not getting through" in support_client.get("/admin/").text
    assert "order.cancelled" in support_client.get(f"{ADMIN}/shopevent/?state=trouble").text
    assert post_step(support_client, stop_event, "done").text.count("could not connect") == 11
    assert get_todo_csv(support_client) == []
    receiver.start()
    send_due_webhooks()
    assert receiver.types(1042) == ["refund.due"]
    post_step(support_client, pay_event, "paid")
    assert get_refund(1042).status == "paid"


def test_support_mail_links_to_each_failure(support_client, shop, receiver, ada, settings):
    settings.WEBHOOK_RETRY_SECONDS = ()
    cancel_via_card(ada, 1042)
    send_due_webhooks()
    shop.report(get_payment_request(1042), "failed")
    shop.put(1042, status="shipped")
    links = [render_mail(mail).body.split()[-1] for mail in Mail.objects.filter(to_support=True)]
    assert [
        support_client.get(link.removeprefix(settings.SITE_URL)).status_code for link in links
    ] == [200] * 3


def test_auditor_has_read_only_access(client_of, auditor, support_client, shop, receiver, ada):
    cancel_via_card(ada, 1042), shop.put(1042, status="shipped")
    client = client_of(auditor)
    for record in (ShopEvent.objects.earliest("id"), Conflict.objects.get()):
        page = f"{ADMIN}/{record._meta.model_name}/{record.pk}/change/"
        assert "button primary" in support_client.get(page).text
        assert "button primary" not in client.get(page).text
        assert client.post(page, {"step": "resend"}).status_code == 403
    assert client.get(f"{ADMIN}/todo/csv/").status_code == 403
    assert (
        post_upload(client, build_row(1)).status_code
        == post_upload(support_client, build_row(1)).status_code
        == 403
    )


def test_an_upload_is_checked_and_then_imported_with_one_click(client_of, admin):
    client = client_of(admin)
    page = post_upload(
        client, build_row(1), build_row(2, status="kargoda"), statuses="Kargoda = shipped"
    ).url
    assert "<progress" in client.get(page).text
    run_uploads()
    assert "Already shipped" in client.get(page).text
    assert not Order.objects.filter(number="1").exists()

    client.post(page)
    run_uploads()
    assert get_order(2).status == "shipped"
    assert OrderImport.objects.values_list("status", "upload").get() == ("imported", None)
    assert get_audit_rows("user_id", tool="import_orders") == [(admin.pk,)] * 2
    assert "2 new" in client.get(f"{ADMIN}/orderimport/").text
    assert "kargoda=shipped</textarea>" in client.get(f"{ADMIN}/orderimport/add/").text


def test_upload_uses_file_modification_time(client_of, admin):
    modified = int(1000 * (timezone.now() - timedelta(hours=2)).timestamp())
    post_upload(client_of(admin), build_row(1), modified=modified, **{"import": ""})
    run_uploads()
    assert create_card(get_order(1).customer.user, 1).review_reason == "stale_import"


def test_import_problems_are_escaped_and_deleted_after_a_day(client_of, admin):
    client = client_of(admin)
    page = post_upload(client, build_row(1, paid="<b>x")).url
    post_upload(client, build_row(2))
    run_uploads(), delete_old_uploads()
    assert "<td>2</td><td>paid</td><td>“&lt;b&gt;x”" in client.get(page).text
    OrderImport.objects.update(created_at=timezone.now() - timedelta(hours=25))
    delete_old_uploads()
    assert list(OrderImport.objects.values_list("upload", "problems")) == [(None, [])] * 2


def test_upload_over_size_limit_is_rejected(client_of, admin, settings):
    settings.IMPORT_MAX_MEGABYTES = 1
    assert "up to 1 MB. Export a shorter period at a time.</li>" in (
        post_upload(client_of(admin), "x" * 1_000_000).text
    )
    assert not OrderImport.objects.exists()


def test_an_import_whose_worker_died_is_marked_failed(client_of, admin):
    page = post_upload(client_of(admin), build_row(1)).url
    OrderImport.objects.update(status="running")
    run_uploads()
    assert "Nothing was imported" in client_of(admin).get(page).text
