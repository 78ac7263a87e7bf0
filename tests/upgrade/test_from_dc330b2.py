"""Upgrades a home and a backup that commit dc330b2 wrote: see `generate_dc330b2.py`.

The application is driven through commands, HTTP and SQL, so that renames do not affect the tests.
"""

import json
import shutil
import subprocess
import time
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest

from bookstore.runtime.data_directory import DataDirectory
from bookstore.runtime.programs import get_program_path
from bookstore.runtime.stack import is_listening, run_stack
from tests.bookstore.integrations.shop import KEY, SECRET, Receiver
from tests.bookstore.runtime.operator import Operator, wait_until
from tests.upgrade.site_client import SiteClient

FIXTURE = Path(__file__).parent / "dc330b2"
DUMP = FIXTURE / "backup" / "database.dump"
PASSWORDS = json.loads((FIXTURE / "home" / "demo-accounts.json").read_text())

# Columns that a migration rewrites or replaces. Each needs an assertion of its own below.
MIGRATED_COLUMNS = {"bookstore_orderline": ["unit_price"], "assistant_card": ["contents"]}
# What marking a restore changes. `test_restore_marking.py` covers the details.
MARKED_COLUMNS = {
    "bookstore_refund": ["status"],
    "bookstore_shopevent": ["status", "attempts"],
    "bookstore_mail": ["status", "error"],
}
# Order number, status and amount, by id.
REFUNDS = [
    ("1042", "due", Decimal("650")),
    ("1044", "paid", Decimal("480")),
    ("2005", "failed", Decimal("150")),
    ("2004", "held", Decimal("200")),
    ("1045", "awaiting_review", Decimal("1450")),
    ("1049", "awaiting_review", Decimal("6400")),
    ("2001", "paid", Decimal("66.66")),
    ("2001", "awaiting_review", Decimal("250")),
    ("2006", "awaiting_review", Decimal("241")),
    ("1038", "awaiting_review", Decimal("420")),
    ("2002", "due", Decimal("300")),
]


class Installation:
    """A home whose PostgreSQL and Valkey are running."""

    def __init__(self, operator, stack, resources):
        self.operator, self.stack, self.resources = operator, stack, resources
        self.database = resources.enter_context(
            psycopg.connect(stack.get_database_url("superuser"), autocommit=True)
        )

    def start_process(self, name):
        options = ["--port", self.operator.port] if name == "web" else []
        self.resources.enter_context(self.operator.running("run_process", name, *options))
        if name == "web":
            wait_until(lambda: is_listening(self.operator.url), seconds=300)

    def sign_in(self, username):
        client = SiteClient(self.operator.url)
        self.resources.callback(client.close)
        is_staff = username.startswith("support")
        path = "/admin/login/" if is_staff else "/accounts/login/"
        client.sign_in(path, username, PASSWORDS[username])
        if is_staff:
            client.enrol_second_factor()
        return client

    def read_rows(self):
        """Every row of every table, as a dictionary."""
        tables = self.database.execute("SELECT tablename FROM pg_tables WHERE schemaname='public'")
        return {
            table: [row for (row,) in self.database.execute(f"SELECT to_jsonb(t) FROM {table} t")]
            for (table,) in tables.fetchall()
        }

    def get_refunds(self, number=None):
        refunds = self.database.execute(
            "SELECT number, r.status, amount FROM bookstore_refund r"
            " JOIN bookstore_order o ON o.id = order_id ORDER BY r.id"
        ).fetchall()
        return [refund[1:] for refund in refunds if refund[0] == number] if number else refunds

    def get_latest(self, table, number, column="id", condition="true"):
        query = (
            f"SELECT t.{column} FROM bookstore_{table} t JOIN bookstore_order o ON o.id = order_id"
            f" WHERE number = %s AND {condition} ORDER BY t.id DESC"
        )
        return self.database.execute(query, [number]).fetchone()[0]

    def approve_review(self, client, number):
        path = f"/admin/bookstore/review/{self.get_latest('review', number)}/change/"
        client.submit_form(path, ("step", "approve"))

    def report_paid(self, number):
        payment_id = self.get_latest("shopevent", number, "payment_id", "kind = 'refund.due'")
        self.call_shop_api("POST", f"refunds/{payment_id}/paid/", reference="EFT-9")

    def call_shop_api(self, method, path, **body):
        headers = {"Authorization": f"Bearer {KEY}"}
        with SiteClient(self.operator.url) as shop:
            response = shop.request(method, f"/api/v1/shop/{path}", json=body, headers=headers)
        assert response.status_code == 200, response.text


def create_operator(directory):
    return Operator(directory, BOOKSTORE_SHOP_API_KEY=KEY, BOOKSTORE_CHAT_RETENTION_DAYS="0")


@contextmanager
def start_installation(operator):
    with (
        run_stack(DataDirectory(operator.home), operator.variables, durable=False) as stack,
        ExitStack() as resources,
    ):
        stack.publish_variables()
        yield Installation(operator, stack, resources)


@contextmanager
def start_released_home(directory):
    """The home as dc330b2 left it. Its data directory is too large to commit, so load the dump."""
    operator = create_operator(directory)
    shutil.copytree(FIXTURE / "home", operator.home)
    with start_installation(operator) as installation:
        url = installation.stack.get_database_url("bookstore_owner")
        subprocess.run(
            [get_program_path("postgresql", "pg_restore"), f"--dbname={url}", DUMP], check=True
        )
        yield installation


@pytest.fixture(scope="module")
def released_rows(tmp_path_factory):
    with start_released_home(tmp_path_factory.mktemp("released")) as installation:
        assert installation.get_refunds() == REFUNDS
        return installation.read_rows()


def assert_rows_preserved(released_rows, current_rows, changed_columns):
    for table, rows in released_rows.items():
        ignored_columns = MIGRATED_COLUMNS.get(table, []) + changed_columns.get(table, [])
        for row in rows:
            expected = {name: value for name, value in row.items() if name not in ignored_columns}
            matches = [new for new in current_rows[table] if expected.items() <= new.items()]
            assert matches, f"{table} lost or changed {expected}"

    line_totals = {line["id"]: line["total"] for line in current_rows["bookstore_orderline"]}
    for line in released_rows["bookstore_orderline"]:
        price = line["unit_price"]
        assert line_totals[line["id"]] == (price and round(price * line["quantity"], 2))


def test_an_upgraded_home_keeps_its_data_and_its_open_work_can_be_finished(tmp_path, released_rows):
    with Receiver() as receiver, start_released_home(tmp_path) as home:
        home.operator.succeed("migrate")
        assert_rows_preserved(released_rows, home.read_rows(), {})
        # The fixture's dates are fixed, so its return period would have ended.
        home.database.execute(
            "UPDATE bookstore_order SET delivered_at = now() WHERE number = '2001'"
        )
        home.start_process("web")
        grace, support, support2 = map(home.sign_in, ("grace", "support", "support2"))

        (chat,) = grace.get_json("conversations/")["results"]
        turns = grace.get_json(f"conversations/{chat['id']}/messages/")["results"]
        assert [turn["text"] for turn in turns] == ["Cancel order 1043", "Where are my orders?"]
        assert all("1043" in turn["reply"] for turn in turns)

        # The ids are the stored ones, so neither card was replaced.
        open_cards = [card for card in released_rows["assistant_card"] if card["status"] == "open"]
        cards = {card["kind"]: card for card in grace.get_json("cards/")["results"]}
        assert {card["id"] for card in cards.values()} < {card["id"] for card in open_cards}
        outcome = grace.post_json(f"cards/{cards['cancellation']['id']}/confirm/").json()
        assert outcome == {"outcome": "cancelled"}
        assert home.get_refunds("1043") == [("due", Decimal("540"))]

        books = [{"line": cards["return"]["books"][0]["line"], "quantity": 1}]
        outcome = grace.post_json(f"cards/{cards['return']['id']}/confirm/", books=books).json()
        assert outcome == {"outcome": "sent_to_review"}
        assert home.get_refunds("2001")[-1] == ("awaiting_review", Decimal("33.33"))
        grace.post_json(f"reviews/{home.get_latest('review', '2001')}/withdraw/").raise_for_status()

        received = home.get_latest("review", "2001", condition="t.status = 'received'")
        support.submit_form(f"/admin/bookstore/review/{received}/change/", ("step", "approve"))
        assert home.get_refunds("2001")[1] == ("due", Decimal("250"))
        home.approve_review(support, "1045")
        assert home.get_refunds("1045") == [("due", Decimal("1450"))]
        # The first approval still counts.
        home.approve_review(support2, "1049")
        assert home.get_refunds("1049") == [("due", Decimal("6400"))]
        home.report_paid("1042")
        assert home.get_refunds("1042") == [("paid", Decimal("650"))]

        home.operator.variables |= {
            "BOOKSTORE_WEBHOOK_URL": receiver.start().url,
            "BOOKSTORE_WEBHOOK_SECRET": SECRET,
        }
        home.start_process("shop")
        events = [e for e in released_rows["bookstore_shopevent"] if e["channel"] == "webhook"]
        expected = {(event["public_id"], event["payment_id"]) for event in events}
        assert len(expected) == 3
        home.start_process("beat")
        wait_until(
            lambda: expected <= {(m["id"], m["data"].get("payment_id")) for m in receiver.messages},
            seconds=300,
        )
        unsent_mail = "SELECT FROM bookstore_mail WHERE status <> 'sent'"
        wait_until(lambda: not home.database.execute(unsent_mail).rowcount)
        assert "The trail is whole." in home.operator.succeed("verify_audit")


def test_a_restored_backup_keeps_its_data_and_pays_nothing_unchecked(tmp_path, released_rows):
    operator = create_operator(tmp_path)
    start_time = time.time()
    output = operator.succeed("restore", DUMP.parent)
    assert "The trail is whole." in output
    assert "erase_customer" in output

    with start_installation(operator) as home:
        rows = home.read_rows()
        # The first approval of 6,400 is void. The one that decided a return stays.
        approvals = [row for row in released_rows["bookstore_approval"] if row["amount"] != 6400]
        assert len(rows["bookstore_approval"]) == len(approvals) == 1
        assert_rows_preserved(
            released_rows | {"bookstore_approval": approvals}, rows, MARKED_COLUMNS
        )
        assert all(order["restored_at"] for order in rows["bookstore_order"])
        assert home.get_refunds() == [
            (number, "held" if status in ("due", "failed") else status, amount)
            for number, status, amount in REFUNDS
        ]
        events = rows["bookstore_shopevent"]
        assert {e["status"] for e in events if e["kind"] == "refund.due"} == {"done", "dropped"}
        # Above any `sequence` that the shop has seen since the backup.
        assert home.get_latest("shopevent", "1042") >= int(start_time)

        home.start_process("web")
        grace, support = map(home.sign_in, ("grace", "support"))
        cards = {card["kind"]: card for card in grace.get_json("cards/")["results"]}
        assert cards["cancellation"]["route"] == "review"

        payment_id = home.get_latest("shopevent", "1042", "payment_id")
        order = {"email": "ada@example.com", "placed_at": "2026-03-30T14:30:00Z"}
        order |= {"status": "processing", "total": "1450", "paid": "1450"}
        home.call_shop_api("PUT", "orders/1045/", **order)
        home.approve_review(support, "1045")
        for number, amount in (("1042", Decimal("650")), ("1045", Decimal("1450"))):
            assert home.get_refunds(number) == [("held", amount)]
            path = f"/admin/bookstore/conflict/{home.get_latest('conflict', number)}/change/"
            support.submit_form(path, ("resolution", "pay"), note="Not paid in the shop.")
            home.report_paid(number)
            assert home.get_refunds(number) == [("paid", amount)]
        assert home.get_latest("shopevent", "1042", "payment_id") == payment_id
