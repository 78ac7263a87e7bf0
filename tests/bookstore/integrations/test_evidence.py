"""What an update proves about a payment, a line's value and the shop's refunds."""

from datetime import timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from bookstore.integrations.import_report import get_notes
from bookstore.models import Conflict, Order, Review
from bookstore.orders.selectors import load_order_snapshot
from bookstore.orders.services import decisions, returns
from bookstore.orders.services.conflicts import get_conflict_state, resolve_conflicts
from bookstore.orders.services.restore import mark_restored
from tests.bookstore.integrations.shop import (
    build_row,
    get_payment_request,
    get_refund,
    import_rows,
)
from tests.support.actions import (
    as_staff,
    cancel_via_card,
    click_card,
    create_card,
    expect_refusal,
    get_order,
)

TWO_BOOKS = [{"title": "Nutuk", "unit_price": "300"}, {"title": "Yaban", "unit_price": "200"}]


def get_offer(number=1):
    card = create_card(get_order(number).customer.user, number)
    return card.amount, card.review_reason


def request_return(title, count=1):
    customer = get_order(1).customer.user
    copies = {get_order(1).lines.get(title=title).pk: count}
    click_card(customer, create_card(customer, 1, "return"), copies=copies)
    return Review.objects.latest("id")


def get_terms(review):
    terms = decisions.get_terms(Review.objects.get(pk=review.pk))
    return terms.amount, list(terms.warnings)


@pytest.fixture
def refund_return(support):
    def refund_return(title, count=1):
        review = request_return(title, count)
        returns.accept_return(review=review, actor=as_staff(support))
        returns.receive_return(review=review, actor=as_staff(support))
        decisions.approve_review(
            review=review, amount=get_terms(review)[0], actor=as_staff(support)
        )
        return get_refund(1).amount

    return refund_return


@pytest.fixture
def resolve(support):
    def resolve(resolution):
        seen = get_conflict_state(get_order(1)).seen
        resolve_conflicts(
            order=get_order(1),
            resolution=resolution,
            seen=seen,
            note="Seen",
            actor=as_staff(support),
        )

    return resolve


@pytest.fixture
def deliver(shop):
    delivered_at = timezone.now()

    def deliver(**fields):
        defaults = {"status": "delivered", "total": "500", "paid": "500", "lines": TWO_BOOKS}
        return shop.put(1, delivered_at=delivered_at, **defaults | fields)

    return deliver


@pytest.mark.parametrize("is_dated", [True, False])
@pytest.mark.parametrize("status", ["pending", "failed", "on hold"])
def test_reverted_order_needs_new_evidence_of_payment(shop, status, is_dated):
    def put(**fields):
        shop.put(1, **fields, updated_at=timezone.now().isoformat() if is_dated else None)

    put(paid="100")
    put(status=status)
    with expect_refusal("not_processing"):
        get_offer()
    put()
    assert get_offer() == (100, "shop_pending")
    put(paid="100")
    assert get_offer() == (100, "")


@pytest.mark.parametrize("status", ["processing", "delivered"])
def test_a_payment_of_zero_is_accepted_with_any_status(shop, status):
    shop.put(1, paid="100", status=status)
    shop.put(1, paid="0")
    assert get_order(1).paid == 0


def test_an_older_update_does_not_reverse_payment(shop):
    shop.put(1, paid="100")
    shop.put(1, status="pending", paid="0", updated_at=timezone.now() - timedelta(hours=1))
    assert get_offer() == (100, "")


def test_an_older_file_does_not_restore_a_payment_that_an_unchanged_file_denies(users):
    now = timezone.now()
    for minutes, status, paid in [(30, "pending", 0), (10, "pending", 0), (20, "processing", 100)]:
        exported_at = now - timedelta(minutes=minutes)
        import_rows(
            build_row(1, status=status, paid=paid), exported_at=exported_at, export_time_stated=1
        )
    assert (get_order(1).status, get_order(1).paid) == ("pending", 0)


def test_nothing_paid_expires_when_the_order_advances(shop):
    shop.put(1, status="pending", paid="0")
    shop.put(1)
    assert get_order(1).paid is None
    assert get_offer()[1]


@pytest.mark.parametrize("total", ["60", "140"])
def test_a_changed_total_does_not_change_what_was_paid(shop, total):
    shop.put(1, paid="100")
    shop.put(1, total=total), shop.put(1)
    assert get_offer() == (100, "total_changed")
    shop.put(1, paid=total)
    assert get_offer() == (Decimal(total), "")


def test_reverting_an_order_holds_its_due_refund(shop, ada):
    cancel_via_card(ada, 1042)
    shop.put(1042, status="on-hold")
    assert (get_refund(1042).status, Conflict.objects.get().kind) == ("held", "new_doubt")


def test_releasing_a_hold_does_not_hide_that_the_shop_reverted_the_order(shop, ada, support):
    cancel_via_card(ada, 1045)
    shop.put(1045, status="failed")
    review = Review.objects.get()
    with expect_refusal("warning_not_acknowledged"):
        decisions.approve_review(review=review, amount=1450, actor=as_staff(support))
    decisions.decline_review(review=review, reason="No", actor=as_staff(support))
    assert get_offer(1045) == (1450, "shop_pending")


def test_a_changed_email_holds_one_order_and_imports_the_rest(users):
    import_rows(build_row(1), build_row(2))
    job = import_rows(build_row(1, email="moved@example.com"), build_row(2, status="shipped"))
    assert job.report["outcomes"] == {"contradicted": 1, "updated": 1}
    assert (get_offer(), get_order(2).status) == ((100, "contradicted"), "shipped")
    import_rows(build_row(1), export_time_stated=True)
    assert get_offer() == (100, "")


def test_an_update_refused_by_the_api_sends_its_order_to_review(shop):
    shop.put(1, paid="100")
    assert shop.put(1, email="moved@example.com", status="shipped").status_code == 409
    assert get_offer() == (100, "contradicted")


def test_the_dry_run_counts_each_doubt_and_names_its_column(users):
    job = import_rows(build_row(1, paid=""), build_row(2, paid=""), build_row(3), dry_run=True)
    assert list(get_notes(job.report)) == [
        "Orders sent to review (payment unknown): 2. The column that would settle it: paid."
    ]


def test_only_an_update_written_after_a_restore_confirms_an_order(users):
    import_rows(build_row(1), exported_at=timezone.now() - timedelta(minutes=9))
    Order.objects.update(restored_at=timezone.now() - timedelta(minutes=5))
    for minutes, reason in [(7, "restored"), (3, "")]:
        exported_at = timezone.now() - timedelta(minutes=minutes)
        import_rows(build_row(1), exported_at=exported_at, export_time_stated=True)
        assert get_offer() == (100, reason)


def test_an_export_from_before_a_restore_does_not_confirm_a_new_order(users):
    exported_at = timezone.now() - timedelta(minutes=1)
    mark_restored()
    import_rows(build_row(1), exported_at=exported_at)
    import_rows(build_row(2))
    assert (get_offer(1), get_offer(2)) == ((100, "restored"), (100, ""))


def test_a_return_after_a_restore_warns_even_once_the_order_is_confirmed(deliver):
    deliver()
    mark_restored()
    deliver()
    assert get_terms(request_return("Nutuk")) == (300, ["restored"])


def test_the_copies_of_a_line_are_refunded_for_exactly_its_total(deliver, refund_return):
    deliver(total="100", paid="100", lines=[{"title": "Nutuk", "quantity": 3, "total": "100"}])
    amounts = [refund_return("Nutuk") for _ in range(3)]
    assert amounts == [Decimal("33.34"), Decimal("33.33"), Decimal("33.33")]


@pytest.mark.parametrize("is_withdrawn", [True, False])
def test_a_corrected_price_reaches_a_line_that_has_a_return(deliver, support, is_withdrawn):
    deliver()
    line_ids, review = list(get_order(1).lines.values_list("pk")), request_return("Nutuk")
    if is_withdrawn:
        decisions.withdraw_review(review=review, actor=as_staff(support))
    deliver(lines=[{"title": "Yaban", "total": "400"}, {"title": "Nutuk", "total": "100"}])
    review = request_return("Nutuk") if is_withdrawn else review
    assert (get_terms(review), get_refund(1).amount) == ((100, []), 100)
    assert list(get_order(1).lines.values_list("pk")) == line_ids


def test_a_lower_price_holds_an_approved_refund(deliver, refund_return, resolve):
    deliver()
    refund_return("Nutuk")
    deliver(lines=[{"title": "Nutuk", "total": "100"}, {"title": "Yaban", "total": "400"}])
    assert get_refund(1).status == "held"
    resolve("pay")
    assert get_payment_request(1).amount == 100


def test_a_renamed_line_with_a_sku_keeps_its_returned_copies(deliver, refund_return):
    deliver(lines=[{"title": "Nutuk", "sku": "N1", "total": "500"}])
    refund_return("Nutuk")
    deliver(lines=[{"title": "Nutuk (hardcover)", "sku": "N1", "total": "500"}])
    assert list(get_order(1).lines.values_list("title", "returned")) == [("Nutuk (hardcover)", 1)]


def test_a_renamed_line_without_a_sku_is_not_refunded_again_unwarned(deliver, refund_return):
    deliver()
    refund_return("Yaban")
    deliver(lines=[TWO_BOOKS[0], {"title": "Yaban (new)", "total": "200"}])
    assert "line_changed" in get_terms(request_return("Yaban (new)"))[1]


def test_a_net_quantity_does_not_remove_a_copy_that_the_customer_has(deliver, refund_return):
    deliver(lines=[{"title": "Nutuk", "quantity": 2, "total": "500"}])
    refund_return("Nutuk")
    deliver(lines=[{"title": "Nutuk", "quantity": 1, "total": "250"}])
    assert get_terms(request_return("Nutuk")) == (250, ["line_changed"])


def test_a_removed_line_that_a_closed_return_names_is_hidden(deliver, support):
    deliver()
    decisions.withdraw_review(review=request_return("Yaban"), actor=as_staff(support))
    deliver(lines=TWO_BOOKS[:1])
    assert load_order_snapshot(get_order(1)).titles == ["Nutuk"]


@pytest.mark.parametrize(
    ("shipping_total", "expected"), [("50", (120, [])), (None, (150, ["unexplained_discount"]))]
)
def test_lines_over_the_total_are_not_refunded_at_face_value(deliver, shipping_total, expected):
    deliver(total="250", paid="250", shipping_total=shipping_total)
    assert get_terms(request_return("Nutuk")) == expected


def test_a_refund_paid_outside_the_shop_does_not_hide_its_own(shop, deliver, refund_return):
    deliver()
    refund_return("Nutuk")
    shop.report(get_payment_request(1), "paid")
    assert deliver(refunded="200").json()["new_conflict"]
    assert get_terms(request_return("Yaban")) == (0, ["shop_refund"])


@pytest.mark.parametrize(("resolution", "refunded"), [("included", 300), ("noted", 600)])
def test_a_total_that_may_or_may_not_be_our_refund_is_a_conflict(
    shop, deliver, refund_return, resolve, resolution, refunded
):
    deliver(total="900", paid="900")
    refund_return("Nutuk")
    shop.report(get_payment_request(1), "paid")
    answers = [deliver(total="900", paid="900", refunded=total) for total in ("0", "300")]
    assert [answer.json()["new_conflict"] for answer in answers] == [False, True]
    resolve(resolution)
    assert not deliver(total="900", paid="900", refunded="300").json()["new_conflict"]
    assert load_order_snapshot(get_order(1)).refunded == refunded


def test_a_refund_total_that_drops_needs_review(shop):
    shop.put(1, paid="100", refunded="30")
    shop.put(1, refunded="0")
    assert get_offer() == (70, "refunds_decreased")
