import json
from datetime import timedelta

import pytest
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.utils import timezone
from oauth2_provider.models import AccessToken, Application, Grant, RefreshToken

from assistant.models import Conversation, Turn
from audit.sealing import seal_new_entries
from audit.verification import verify_trail
from audit.writer import SHOP, SYSTEM
from bookstore.accounts.tokens import issue_token
from bookstore.integrations.mail.tasks import send_mail
from bookstore.models import Customer, Order, OrderImport, Refund, Review, ShopEvent
from bookstore.orders.services.decisions import decline_review
from bookstore.orders.services.payments import report_paid
from bookstore.outbox.shop_events import complete_events
from reviews.privacy.data_inventory import PERSONAL_DATA
from reviews.privacy.erasure import finish_erasures
from reviews.privacy.export import export_customer
from reviews.privacy.retention import delete_old_chats
from tests.bookstore.integrations.shop import import_rows
from tests.support.actions import (
    ADDRESS,
    as_staff,
    cancel_via_card,
    click_card,
    create_card,
    get_audit_rows,
    get_order,
)
from tests.support.agent import build_call_step

PERSONAL_VALUES = [
    "Lovelace",
    "ada@example.com",
    "Bağdat Caddesi",
    "Moda Cd. 3",
    "KRG-771046",
    "my-secret",
]


def run_erase_command(name):
    call_command("erase_customer", name, "--no-input")


def pay_refund(refund):
    report_paid(request=refund.events.get(), reference="to Lovelace", actor=SHOP)


@pytest.fixture
def dump_storage(superuser_sql, settings, tmp_path):
    """Every row of every table, and every mail file, as one text."""
    settings.MAIL_DIRECTORY = tmp_path
    settings.MAILERS = {"default": {"BACKEND": "bookstore.outbox.mail.FileBackend"}}
    tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"

    def dump():
        names = superuser_sql.execute(tables).fetchall()
        rows = [superuser_sql.execute(f"SELECT t::text FROM {n} t").fetchall() for (n,) in names]
        return str(rows) + "".join(file.read_text() for file in tmp_path.rglob("*.eml"))

    return dump


@pytest.fixture
def populated_client(dump_storage, agent, ada, grace, support, admin, client_of):
    """Store personal data of Ada in every table, and return a client signed in as Ada."""
    agent.say(grace, "Grace's own words", build_call_step("get_my_orders"))
    turn = agent.say(ada, "I am Ada Lovelace, my-secret", build_call_step("get_my_orders"))
    turn.conversation.messages.create(kind="support", author=support, text="Dear Ms Lovelace")
    cancel_via_card(ada, 1042)
    pay_refund(Refund.objects.get())
    click_card(ada, create_card(ada, 1045, "address"), address=ADDRESS)
    texts = {"reason": "Sorry, Ms Lovelace", "note": "my-secret"}
    decline_review(review=Review.objects.get(), actor=as_staff(support), **texts)
    click_card(ada, create_card(ada, 1047, "address"), address=ADDRESS)
    complete_events(ShopEvent.objects.all(), reference="for Lovelace")
    get_order(1042).conflicts.create(note="rang Lovelace", resolved_at=timezone.now())
    OrderImport.objects.create(status="checked", upload=b"x", problems=["ada@example.com"])
    LogEntry.objects.log_actions(admin.pk, [ada, ada.customer], CHANGE)
    issue_token(ada.pk, 60)
    app = Application.objects.create(name="Ada's app")
    owner, soon = {"user": ada, "application": app}, timezone.now() + timedelta(hours=1)
    token = AccessToken.objects.create(token="access-token", expires=soon, **owner)
    RefreshToken.objects.create(token="refresh-token", access_token=token, **owner)
    Grant.objects.create(code="grant-token", expires=soon, **owner)
    send_mail()
    seal_new_entries()
    return client_of(ada)


def test_erasure_removes_personal_data_and_keeps_financial_records(
    populated_client, dump_storage, ada, grace
):
    before = dump_storage()
    assert [value for value in PERSONAL_VALUES if value not in before] == []
    assert "To: ada@example.com" in before
    others = export_customer(customer_id=grace.pk, actor=SYSTEM)
    money = list(Order.objects.order_by("pk").values_list("number", "status", "total", "paid"))

    run_erase_command("ada@example.com")

    after = dump_storage()
    assert [value for value in [*PERSONAL_VALUES, ",ada,", "-token"] if value in after] == []
    assert [
        table.model for table in PERSONAL_DATA if table.delete and table.get_rows(ada.pk).exists()
    ] == []
    assert populated_client.get("/api/v1/orders/").status_code in (401, 403)
    assert (
        list(Order.objects.order_by("pk").values_list("number", "status", "total", "paid")) == money
    )
    assert Refund.objects.get().amount == 650
    others_after = export_customer(customer_id=grace.pk, actor=SYSTEM)
    assert {name for name in others if others[name] != others_after[name]} == {
        *("exported_at", "audit.AuditEntry")
    }
    seal_new_entries()
    assert verify_trail(actor=SYSTEM).is_intact


def test_export_has_all_own_data_and_no_secrets_or_other_customers(populated_client, ada, capsys):
    ada.set_password("a password")
    ada.save()
    call_command("export_customer", "ada")
    output = capsys.readouterr().out

    assert [value for value in PERSONAL_VALUES if value not in output] == []
    secrets = [ada.password, populated_client.cookies["sessionid"].value, "-token", "Grace", "1043"]
    assert [value for value in secrets if f'{value}"' in output] == []
    data = json.loads(output)
    assert "Refactoring" in data["assistant.Turn"][0]["reply"]
    assert len(data["sessions.Session"]) == len(data["oauth2_provider.AccessToken"]) == 1
    assert [app["name"] for app in data["connected apps"]] == ["Ada's app"]
    assert "ada@example.com" in [mail["To"] for mail in data["mail files"]]
    assert get_audit_rows("customer_id", tool="export_customer") == [(ada.pk,)]


def test_erasure_waits_for_an_open_refund_and_then_happens(ada):
    cancel_via_card(ada, 1042)
    with pytest.raises(CommandError, match="an unpaid refund, on order 1042") as waiting:
        run_erase_command("ada")
    assert waiting.value.returncode == 3
    finish_erasures()
    assert User.objects.get(pk=ada.pk).email == "ada@example.com"

    pay_refund(Refund.objects.get())
    finish_erasures()
    finish_erasures()
    assert User.objects.get(pk=ada.pk).email == ""
    assert get_audit_rows("result", tool="erase_customer") == [("waiting",), ("erased",)]


def test_deferred_erasure_can_be_withdrawn(ada):
    click_card(ada, create_card(ada, 1047, "address"), address=ADDRESS)
    with pytest.raises(CommandError, match="a new address"):
        run_erase_command("ada")
    call_command("erase_customer", "ada", "--withdraw")
    complete_events(ShopEvent.objects.all())
    finish_erasures()

    assert Customer.objects.get(pk=ada.pk).erased_at is None
    with pytest.raises(CommandError, match="No erasure"):
        call_command("erase_customer", "ada", "--withdraw")


def test_import_does_not_restore_erased_customer(ada, dump_storage, tmp_path):
    run_erase_command("ada")
    file = tmp_path / "orders.csv"
    file.write_text(
        "number,email,name,status,placed_at,currency,total,title,street,city,country\n"
        "1044,ada@example.com,Ada Lovelace,processing,2025-01-02,TRY,480,A,Moda Cd. 3,X,TR\n"
        "9001,ADA@example.com,Ada Lovelace,processing,2025-01-02,TRY,100,B,Moda Cd. 3,X,TR\n"
        "9002,new@example.com,Someone New,processing,2025-01-02,TRY,100,C,Elsewhere 1,X,TR\n"
    )
    call_command("import_orders", str(file))

    stored = dump_storage().lower()
    assert "elsewhere 1" in stored
    assert [value for value in PERSONAL_VALUES if value.lower() in stored] == []


def test_buying_again_opens_a_new_account_that_can_be_erased_too(ada):
    def import_order(number, days_ago):
        placed_at = (timezone.now() - timedelta(days=days_ago)).isoformat()
        line = f"{number},ada@example.com,processing,{placed_at},100,100,,A"
        [only] = import_rows(line).report["outcomes"]
        return only

    run_erase_command("ada")
    Customer.objects.filter(pk=ada.pk).update(erased_at=timezone.now() - timedelta(days=10))
    assert [
        import_order(1, 11),
        import_order(2, 9.5),
        import_order(3, -30),
        import_order(1042, 1),
    ] == ["erased"] * 4

    assert import_order(4, 8) == "created"
    assert list(Order.objects.filter(customer=get_order(4).customer)) == [get_order(4)]

    run_erase_command("ada@example.com")
    assert [import_order(4, 8), import_order(5, 7)] == ["erased"] * 2


def test_erase_command_requires_confirmation_and_customer_account(ada, support, monkeypatch):
    Customer.objects.create(user=support)
    User.objects.filter(username="grace").update(email="")
    monkeypatch.setattr("builtins.input", lambda _question: "no")
    for arguments, texts in [
        (["ada"], "Nothing was erased"),
        (["", "--no-input"], "No account"),
        (["auditor", "--no-input"], "not a customer"),
        (["support", "--no-input"], "staff account"),
    ]:
        with pytest.raises(CommandError, match=texts):
            call_command("erase_customer", *arguments)
    assert not Customer.objects.exclude(erased_at=None).exists()

    run_erase_command("ada")
    assert "was erased on" in call_command("erase_customer", "ada@example.com")


def test_retention_deletes_old_chats_without_open_review(agent, ada, settings):
    old, recent, needed = (
        agent.say(
            ada, "cancel", build_call_step("preview_cancellation", numbers=[number])
        ).conversation
        for number in ("1042", "1044", "1045")
    )
    click_card(ada, old.cards.get())
    click_card(ada, needed.cards.get())
    for chat, days in ((old, 181), (recent, 179), (needed, 181)):
        chat.active_at = timezone.now() - timedelta(days=days)
        chat.save()

    settings.CHAT_RETENTION_DAYS = 0
    delete_old_chats()
    assert Turn.objects.count() == 3
    settings.CHAT_RETENTION_DAYS = 180
    delete_old_chats()

    assert set(Conversation.objects.all()) == {recent, needed}
    assert (Turn.objects.count(), Refund.objects.count()) == (2, 2)
    assert get_audit_rows("arguments", tool="delete_old_chats") == [({"chats": 1, "days": 180},)]
