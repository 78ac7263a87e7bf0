import io
import os
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.utils import timezone

from bookstore.accounts.customers import hash_email
from bookstore.models import Conflict, Customer, ErasedCustomer, Order, OrderImport, OrderLine
from tests.bookstore.integrations.shop import HEADER, build_row, get_refund, import_rows
from tests.bookstore.integrations.test_file_evidence import build_workbook
from tests.support.actions import cancel_via_card, create_card, get_audit_rows, get_order


def dump_rows():
    return [list(model.objects.order_by("pk").values()) for model in (Order, OrderLine, User)]


def get_time_hours_ago(hours):
    return timezone.now() - timedelta(hours=hours)


def test_new_orders_are_matched_to_customers_by_email(ada):
    job = import_rows(
        build_row(1, "ADA@example.com"), build_row(2), build_row(3, "New@Example.com")
    )
    assert job.report["outcomes"] == {"created": 3}
    assert get_order(1).customer_id == ada.pk
    new_user = get_order(2).customer.user
    assert get_order(3).customer_id == new_user.pk
    assert not new_user.has_usable_password() and "new" not in new_user.username
    assert cancel_via_card(new_user, 2) == "cancelled"
    assert get_audit_rows("source", "result", tool="import_orders") == [("shop", "imported")]


def test_staff_account_is_never_matched(support, admin):
    Customer.objects.create(user=support)
    import_rows(build_row(1, support.email), build_row(2, admin.email))
    assert not Order.objects.filter(customer__user__is_staff=True).exists()
    assert import_rows(build_row(1, support.email)).report["outcomes"] == {"unchanged": 1}


def test_changed_owner_flags_only_that_order(ada):
    job = import_rows(
        build_row(1), build_row(1042, "grace@example.com"), build_row(1044, ada.email, "shipped")
    )
    assert job.report["outcomes"] == {"created": 1, "contradicted": 1, "updated": 1}
    assert create_card(ada, 1042).review_reason == "contradicted"


def test_invalid_row_rejects_whole_file(ada):
    before = dump_rows()
    job = import_rows(
        build_row(1), build_row("01042", "grace@example.com"), build_row(1044, ada.email, "shipped")
    )
    assert [(p["row"], p["column"]) for p in job.problems] == [(3, "number")]
    assert dump_rows() == before
    assert get_audit_rows("decision", tool="import_orders") == [("denied",)]


def test_import_is_idempotent(ada):
    cancel_via_card(ada, 1042)
    rows = [
        build_row(1),
        build_row(2, refunded=30),
        build_row(1042, ada.email, "shipped", 650, refunded=50),
    ]
    import_rows(*rows)
    before, conflicts = dump_rows(), list(Conflict.objects.values())
    assert import_rows(*rows).report["outcomes"] == {"unchanged": 3}
    assert dump_rows() == before and list(Conflict.objects.values()) == conflicts


def test_dry_run_reports_reasons_and_changes_nothing(ada):
    cancel_via_card(ada, 1042)
    before = dump_rows()
    job = import_rows(
        *(
            build_row(1),
            build_row(2, total=1001),
            build_row(3, paid=""),
            build_row(4, status="packed"),
            build_row(5, status=""),
        ),
        *(build_row(1042, ada.email, "shipped", 650), build_row(1044, ada.email, "shipped", 480)),
        dry_run=True,
    )
    assert job.report["outcomes"] == {"created": 5, "updated": 2}
    assert job.report["cancelling"] == {
        **{"self_service": 1, "over_limit": 1, "unknown_payment": 1},
        **{"unknown": 2, "cancelled": 1, "shipped": 1},
    }
    assert (job.report["unknown_statuses"], job.report["conflict_orders"]) == (["packed"], ["1042"])
    assert dump_rows() == before and get_refund(1042).status == "due"
    assert OrderImport.objects.get().status == "checked"


def test_reimport_keeps_original_export_time(db):
    import_rows(build_row(1), build_row(2), exported_at=get_time_hours_ago(2))
    owner = get_order(1).customer.user
    assert import_rows(build_row(2), build_row(1)).report["seen_before"]
    assert create_card(owner, 1).review_reason == "stale_import"

    import_rows(build_row(1), build_row(3))
    assert create_card(owner, 1).review_reason == ""
    assert create_card(owner, 2).review_reason == "stale_import"


def test_stated_export_time_refreshes_identical_file(db):
    import_rows(build_row(1), exported_at=get_time_hours_ago(2))
    import_rows(build_row(1), export_time_stated=True)
    assert import_rows(build_row(1)).report["cancelling"] == {"self_service": 1}


def test_older_file_changes_no_amount(db):
    import_rows(build_row(1, total=400), exported_at=get_time_hours_ago(1))
    import_rows(build_row(1, total=650), exported_at=get_time_hours_ago(2))
    assert get_order(1).paid == 400
    import_rows(build_row(1, total=300))
    assert get_order(1).paid == 300


def test_file_does_not_make_api_orders_stale(shop):
    import_rows(build_row(1), exported_at=get_time_hours_ago(3))
    shop.put(1)
    import_rows(build_row(1), build_row(2), exported_at=get_time_hours_ago(2))
    assert get_order(1).imported_at is None


def test_erased_customer_is_not_recreated(ada, shop):
    ErasedCustomer.objects.create(email_digest=hash_email(ada.email), customer_id=ada.pk)
    Customer.objects.filter(pk=ada.pk).update(erased_at=timezone.now())
    User.objects.filter(pk=ada.pk).update(email="")
    Order.objects.filter(customer=ada.pk).update(address={})
    before = dump_rows()
    rows = [build_row(number, "Ada@example.com") + ",Moda 3" for number in (1, 1042)]
    assert import_rows(*rows, header=HEADER + ",street").report["outcomes"] == {"erased": 2}
    assert shop.put(2, email="ada@example.com").json()["outcome"] == "erased"
    assert dump_rows() == before


def test_blank_email_matches_no_customer(ada):
    header = "Name,Email,Created at,Total,Fulfillment Status"
    rows = [f"#{number},,2026-03-30,650,fulfilled" for number in (1, 2, 1042)]
    job = import_rows(*rows, header=header)
    assert job.report["outcomes"] == {"created": 2, "updated": 1}
    assert job.report["no_email_rows"] == [2, 3]
    assert (
        get_order(1).customer != get_order(2).customer and not get_order(1).customer.user.is_active
    )
    assert (get_order(1042).status, get_order(1042).customer_id) == ("shipped", ada.pk)

    assert import_rows(*rows, header=header).report["outcomes"] == {"unchanged": 3}
    assert not import_rows(build_row(1, ada.email)).problems
    assert get_order(1).customer_id != ada.pk


def test_query_count_is_independent_of_row_count(db, django_assert_max_num_queries):
    for status in ("processing", "shipped"):
        with django_assert_max_num_queries(30):
            import_rows(*(build_row(n, f"c{n}@example.com", status) for n in range(500)))
    assert Order.objects.filter(status="shipped").count() == OrderLine.objects.count() == 500


def test_command_uses_mtime_as_export_time(db, tmp_path):
    (file := tmp_path / "orders.csv").write_text(f"{HEADER}\n{build_row(1, status='yeni')}")
    os.utime(file, (0, get_time_hours_ago(2).timestamp()))
    call_command(
        "import_orders", file, "--status=Yeni=processing", stdout=(output := io.StringIO())
    )
    assert "1  with support's approval: not recently confirmed by the shop" in output.getvalue()


def test_command_reports_each_problem(db, tmp_path):
    (file := tmp_path / "orders.csv").write_text(f"{HEADER}\n{build_row(1, paid='lots')}")
    with pytest.raises(CommandError, match="Row 2, column paid: “lots”"):
        call_command("import_orders", file)
    with pytest.raises(CommandError, match="not a file"):
        call_command("import_orders", tmp_path)


def test_command_reads_workbook(db, tmp_path):
    (file := tmp_path / "orders.xlsx").write_bytes(
        build_workbook([HEADER.split(","), build_row(1).split(",")])
    )
    call_command("import_orders", file, stdout=io.StringIO())
    assert get_order(1).paid == 100


def test_the_upload_form_does_not_preselect_the_last_encoding(admin, client):
    import_rows(build_row(1), encoding="cp1254", date_order="day-first")
    client.force_login(admin)
    form = client.get("/admin/bookstore/orderimport/add/").context["form"]
    assert (form["encoding"].value(), form["date_order"].value()) == (None, "day-first")


def test_a_reversal_in_a_file_equal_to_an_earlier_one_needs_review(db):
    import_rows(build_row(1, status="pending", paid=0), exported_at=get_time_hours_ago(0.2))
    import_rows(build_row(1), exported_at=get_time_hours_ago(0.1))
    import_rows(build_row(1, status="pending", paid=0))
    assert create_card(get_order(1).customer.user, 1).review_reason == "contradicted"
