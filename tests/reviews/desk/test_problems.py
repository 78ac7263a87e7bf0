from base64 import b64decode, b64encode
from datetime import timedelta
from io import BytesIO

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse
from django.utils import timezone
from PIL import Image

from assistant.models import Turn
from assistant.turns.send import start_conversation
from audit.writer import SYSTEM
from bookstore.integrations.mail.rendering import render_mail
from bookstore.models import Mail, Photo, Refund, Review, ShopEvent
from reviews.privacy.erasure import erase_customer
from reviews.privacy.export import export_customer
from reviews.privacy.photo_retention import delete_old_photos
from tests.support.actions import click_card, create_card, expect_refusal, get_order


@pytest.fixture
def order(ada, make_order):
    return make_order(ada, 130, {"Dune": 100}, status="delivered", shipping_total=30)


def report(customer, order, problem="damaged", **fields):
    card, copies = create_card(customer, order, "problem"), {order.lines.get().pk: 1}
    click_card(customer, card, copies=copies, problem=problem, remedy="refund", **fields)
    return Review.objects.latest("id")


@pytest.fixture
def approve(step):
    def post_approval(agent, review, resolution, amount):
        copies = {f"copies_{review.books.get().line_id}": 1}
        return step(agent, review, "approve", resolution=resolution, amount=amount, **copies)

    return post_approval


def encode_image(size=(40, 30), mode="RGB", image_format="JPEG", **options):
    Image.new(mode, size).save(output := BytesIO(), image_format, **options)
    return output.getvalue()


def render_last_mail():
    return render_mail(Mail.objects.filter(to_support=False).latest("id")).body


@pytest.mark.parametrize(
    ("problem", "resolution", "amount"),
    [
        ("damaged", "refund", 100),
        ("damaged", "refund_with_shipping", 130),
        ("not_received", "refund_with_shipping", 130),
    ],
)
def test_a_refund_is_due_once(ada, order, support, approve, problem, resolution, amount):
    review = report(ada, order, problem)
    assert approve(support, review, "", amount).status_code == 409
    for _attempt in range(2):
        approve(support, review, resolution, amount)
    assert list(ShopEvent.objects.values_list("kind", "amount")) == [("refund.due", amount)]
    assert f"{amount}.00 TRY is due" in render_last_mail()
    for kind, code in (("problem", "already_claimed"), ("return", "already_returned")):
        with expect_refusal(code):
            create_card(ada, order, kind)


def test_a_lost_order_is_not_refunded_without_shipping(ada, order, support, approve):
    assert approve(support, report(ada, order, "not_received"), "refund", 100).status_code == 409


def test_a_costly_replacement_needs_two_approvals_of_the_same_remedy(
    ada, make_order, support, support2, approve
):
    review = report(ada, make_order(ada, 6000, status="delivered"))
    approve(support, review, "refund", 6000)
    approve(support2, review, "replacement", 6000)
    assert review.status == "open"
    approve(support, review, "replacement", 6000)
    assert ShopEvent.objects.get().copies == [[review.books.get().line_id, 1]]
    assert not Refund.objects.exists()
    assert "replacement at no charge" in render_last_mail()


def test_books_that_support_asks_for_must_arrive_first(ada, order, support, step, approve):
    step(support, review := report(ada, order), "accept")
    assert "needs these books back" in render_last_mail()
    assert approve(support, review, "refund", 100).status_code == 409
    step(support, review, "receive")
    approve(support, review, "refund", 100)
    assert Refund.objects.get().status == "due"


def test_a_declined_report_frees_its_copies_and_is_listed(
    ada, order, support, step, get_decision_page
):
    step(support, report(ada, order), "decline", reason="No.")
    page = get_decision_page(support, report(ada, order, "wrong"))
    assert "damaged, declined" in page
    assert " checked" not in page


def test_a_parcel_is_claimable_only_after_its_expected_day(ada, make_order):
    with expect_refusal("not_overdue"):
        create_card(ada, 1046, "problem")
    overdue = make_order(ada, status="shipped", placed_at=timezone.now() - timedelta(days=9))
    assert report(ada, overdue, "not_received").status == "open"


def test_a_digital_item_is_claimable_but_not_returnable(ada, order):
    order.lines.update(type="digital")
    with expect_refusal("not_returnable"):
        create_card(ada, order, "return")
    assert not report(ada, order).has_books_to_send_back


def test_the_return_window_runs_from_each_parcels_delivery(ada, make_order):
    order = make_order(ada, 100, {"Old": 40, "New": 60}, status="delivered")
    for line, days in zip(order.lines.all(), (20, 2), strict=True):
        delivered_at = timezone.now() - timedelta(days=days)
        order.shipments.create(copies=[[line.pk, 1]], delivered_at=delivered_at)
    assert create_card(ada, order, "return").amount == 60


def test_an_old_order_without_a_delivery_date_is_outside_the_window(ada, make_order):
    past = timezone.now() - timedelta(days=90)
    order = make_order(ada, status="shipped", placed_at=past, imported_at=past)
    with expect_refusal("return_window_closed"):
        create_card(ada, order, "return")


def test_a_late_return_needs_a_reason_and_a_second_agent(support, support2, client_of, step):
    order, client = get_order(1031), client_of(support)
    page = client.get(reverse("admin:bookstore_review_start_return", args=[order.pk])).text
    url = reverse("admin:bookstore_review_start_late_return", args=[order.pk])
    assert url in page
    assert "Support can help" not in page
    data = {"amount": 280, f"copies_{order.lines.get().pk}": 1}
    assert client.post(url, data).status_code == 409
    client.post(url, data | {"note": "In hospital"})
    review = Review.objects.get()
    assert step(support, review, "accept").status_code == 409
    step(support2, review, "accept")
    assert (review.reason, review.status) == ("late_return", "accepted")


def test_approval_is_refused_until_a_later_message_was_shown(ada, support, ask_to_cancel, step):
    review, chat = ask_to_cancel(ada, 1045), start_conversation(ada.pk)
    Turn.objects.create(conversation=chat, customer_id=ada.pk, text="Do not cancel", status="done")
    refused = step(support, review, "approve", amount=1450)
    assert (refused.status_code, review.status) == (409, "open")
    assert "Do not cancel" in refused.text
    step(support, review, "approve", amount=1450, read_marker=refused.context["read_marker"])
    assert review.status == "approved"


def test_a_photo_loses_its_metadata_and_is_private(ada, grace, support, auditor, order, client_of):
    card, data = create_card(ada, order, "problem"), encode_image(comment="Kadikoy")
    body = {"books": [{"line": order.lines.get().pk, "quantity": 1}], "problem": "damaged"}
    url, client = f"/api/v1/cards/{card.id}/confirm/", client_of(ada)
    assert client.post(url, body, "application/json").status_code == 400
    body["remedy"] = "refund"
    for photo, status in (("?", 400), ("AAAA", 400), (b64encode(data).decode(), 200)):
        response = client.post(url, body | {"photos": [photo]}, "application/json")
        assert response.status_code == status
    photo = Photo.objects.get()
    assert b"Kadikoy" in data
    assert b"Kadikoy" not in bytes(photo.data)
    own, staff = (reverse(n, args=[photo.pk]) for n in ("photo", "admin:bookstore_review_photo"))
    requests = [(ada, own), (grace, own), (support, staff), (auditor, staff)]
    assert [client_of(u).get(path).status_code for u, path in requests] == [200, 404, 200, 403]


@pytest.mark.parametrize(
    ("build_files", "expected"),
    [
        (lambda: [b"text"], "must be a JPEG"),
        (lambda: [bytes(11 * 2**20)], "10 MB"),
        (lambda: [encode_image((8000, 7000), "1", "PNG")], "52 megapixels"),
        (lambda: [encode_image()] * 6, "up to 5 photos"),
    ],
)
def test_a_bad_photo_keeps_the_typed_values(ada, order, client_of, build_files, expected):
    photos = [SimpleUploadedFile("a.jpg", data) for data in build_files()]
    url = reverse("confirm_card", args=[create_card(ada, order, "problem").id])
    response = client_of(ada).post(url, {"note": "Torn cover", "photos": photos})
    assert response.status_code == 400
    assert expected in response.text
    assert "Torn cover" in response.text


@pytest.mark.parametrize("is_erased", [True, False])
def test_photos_are_exported_and_deleted(ada, order, support, step, is_erased):
    review = report(ada, order, photos=[b"jpeg"])
    (exported,) = export_customer(customer_id=ada.pk, actor=SYSTEM)["bookstore.Photo"]
    assert b64decode(exported["data"]) == b"jpeg"
    step(support, review, "decline", reason="No.")
    delete_old_photos()
    assert Photo.objects.exists()
    if is_erased:
        erase_customer(customer_id=ada.pk, actor=SYSTEM)
    else:
        Review.objects.update(decided_at=timezone.now() - timedelta(days=181))
        delete_old_photos()
    assert not Photo.objects.exists()
