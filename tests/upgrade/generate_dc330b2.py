"""Writes the fixture in `dc330b2/` with the code of that commit.

    git worktree add ../dc330b2 dc330b2
    PYTHONPATH=../dc330b2 python -P tests/upgrade/generate_dc330b2.py

Install that commit's requirements first. The imports are that commit's: do not rename them.
"""

import base64
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from decimal import Decimal
from pathlib import Path

import django

from bookstore.stack.environment import PROJECT_ROOT, SYSTEM, matching
from bookstore.stack.home import SECRET_NAMES, Home
from bookstore.stack.running import running_stack

COMMIT = "dc330b2"
OUTPUT_DIRECTORY = Path(__file__).resolve().parent / COMMIT
# Open cards must still be open whenever the test runs.
CARD_SECONDS = 100 * 365 * 24 * 3600
ADDRESS = {"name": "Deniz Yılmaz", "street": "Moda Cd. 3", "city": "Kadıköy", "country": "Türkiye"}
ORDER_FILE = """number,email,status,placed_at,total,paid,title,quantity,unit_price
3001,mert@example.com,processing,2026-03-30 14:30,260,260,Kar,1,260
3002,mert@example.com,shipped,2026-03-30 14:30,480,,Huzur,2,
"""


def populate_database():
    from django.conf import settings
    from django.contrib.auth.models import User
    from django.utils import timezone

    from assistant.cards.buttons import offer_card, renew_card
    from assistant.cards.confirm import Filled, confirm_card
    from assistant.turns import hand_over
    from assistant.turns.send import send_message, start_conversation
    from audit.record import SHOP, Actor
    from audit.sealing import seal_new_entries
    from bookstore.exchange.imports import run_import
    from bookstore.exchange.merge import Source
    from bookstore.exchange.serializers import NewsSerializer
    from bookstore.models import Order, OrderImport, Review, ShopEvent
    from bookstore.orders.changes import decisions, payments, returns
    from bookstore.orders.changes.intake import take_in

    users = {user.username: user for user in User.objects.all()}
    support = Actor("staff", users["support"].pk)

    def put_order(number, name, status, lines, **fields):
        total = sum(Decimal(price) * quantity for _title, quantity, price in lines)
        body = {
            "email": users[name].email,
            "status": status,
            "total": total,
            "paid": total,
            "placed_at": "2026-03-30T14:30:00Z",
            "address": ADDRESS,
            "lines": [{"title": t, "quantity": q, "unit_price": p} for t, q, p in lines],
        }
        news = NewsSerializer(data=body | fields).news(number)
        take_in([news], source=Source(timezone.now(), is_file=False), actor=SHOP)

    def create_card(number, kind):
        order = Order.objects.get(number=number)
        return offer_card(customer_id=order.customer_id, number=number, kind=kind)

    def submit_request(number, kind="cancellation", **fields):
        card = create_card(number, kind)
        confirm_card(customer_id=card.customer_id, card_id=card.id, filled=Filled(**fields))
        return Review.objects.filter(order__number=number).last()

    def request_return(number, title, quantity):
        line = Order.objects.get(number=number).lines.get(title=title)
        return submit_request(number, "return", copies={line.pk: quantity}, note="Kapağı yırtık.")

    def receive_return(review):
        returns.accept_return(review=review, actor=support)
        returns.receive_return(review=review, actor=support)

    def approve_review(review):
        decisions.approve(review=review, amount=decisions.terms(review).amount, actor=support)

    def get_payment_request(number):
        return ShopEvent.objects.filter(order__number=number, kind="refund.due").latest("id")

    def run_turn(conversation, text, tool, **arguments):
        preset = [{"tool": tool, "arguments": arguments}]
        turn = send_message(conversation=conversation, text=text, preset=preset)
        while not turn.finished:
            time.sleep(0.2)
            turn.refresh_from_db()
        assert turn.status == "done", turn.outcomes
        assert not any(call["error"] for call in turn.calls), turn.calls
        return turn

    # Refunds: due, paid, failed, and held by a conflict.
    submit_request("1042")
    submit_request("1044")
    payments.report_paid(request=get_payment_request("1044"), reference="EFT-1", actor=support)
    put_order("2005", "deniz", "processing", [("Yaban", 1, "150")])
    submit_request("2005")
    payments.report_failed(request=get_payment_request("2005"), reason="No IBAN", actor=support)
    put_order("2004", "deniz", "processing", [("Kuyucaklı Yusuf", 1, "200")])
    submit_request("2004")
    put_order("2004", "deniz", "shipped", [("Kuyucaklı Yusuf", 1, "200")])

    # Reviews: open, and with the first of two approvals.
    submit_request("1045")
    approve_review(submit_request("1049"))

    # Returns: paid and received (both of multi-copy lines), accepted, and open.
    put_order("2001", "grace", "delivered", [("Emma", 3, "33.33"), ("Middlemarch", 2, "250")])
    receive_return(review := request_return("2001", "Emma", 2))
    approve_review(review)
    payments.report_paid(request=get_payment_request("2001"), reference="EFT-2", actor=support)
    receive_return(request_return("2001", "Middlemarch", 1))
    put_order("2006", "ada", "delivered", [("Ulysses", 2, "120.50")])
    returns.accept_return(review=request_return("2006", "Ulysses", 2), actor=support)
    request_return("1038", "Tutunamayanlar", 1)

    # The shop's own refund, and orders from a file.
    put_order(
        "2003", "grace", "delivered", [("Dune", 1, "300"), ("Solaris", 1, "200")], refunded=200
    )
    job = OrderImport(name="orders.csv")
    run_import(job, io.BytesIO(ORDER_FILE.encode()), actor=SHOP)
    assert job.status == "imported", job.problems

    # Unsent webhooks. No shop worker runs, so nothing is requested from this URL.
    settings.WEBHOOK_URL = "http://127.0.0.1/hooks"
    settings.WEBHOOK_SECRET = base64.b64encode(bytes(24)).decode()
    put_order("2002", "deniz", "processing", [("Tehlikeli Oyunlar", 2, "150")])
    submit_request("2002")
    submit_request("1048", "address", address=ADDRESS)

    # Chats: with the assistant, and handed over.
    chat = start_conversation(users["grace"].pk)
    run_turn(chat, "Where are my orders?", "get_my_orders")
    turn = run_turn(chat, "Cancel order 1043", "preview_cancellation", numbers=["1043"])
    chat = start_conversation(users["deniz"].pk)
    run_turn(chat, "İadem ödendi mi?", "check_refunds")
    hand_over.ask_for_person(conversation=chat, actor=Actor("customer", users["deniz"].pk))
    hand_over.answer(conversation=chat, text="Hemen bakıyorum.", actor=support)

    # Open cards. The agent worker may only issue short-lived ones, so the web renews its card.
    settings.CARD_SECONDS = CARD_SECONDS
    renew_card(customer_id=users["grace"].pk, card_id=turn.cards.get().id)
    create_card("2001", "return")
    create_card("1047", "address")
    seal_new_entries()


def generate_fixture(home):
    # Not secrets: the fixture is public.
    home.write(
        "secrets.json", json.dumps({n: f"fixture-{n}-".ljust(64, "x") for n in SECRET_NAMES})
    )
    variables = matching(os.environ, *SYSTEM) | {"BOOKSTORE_ROUTER": "false"}
    with running_stack(home, variables, durable=False) as stack:
        stack.prepare(demo=True)
        stack.announce()
        stack.start("agent")
        os.environ.update(stack.environment("command"))
        django.setup()
        populate_database()

        shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)
        command = [sys.executable, "-P", "-c", "from bookstore.cli import main; main()"]
        subprocess.run(
            [*command, "backup", OUTPUT_DIRECTORY / "backup"],
            env=variables | {"BOOKSTORE_HOME": str(home.path), "PYTHONPATH": str(PROJECT_ROOT)},
            cwd=home.path,
            check=True,
        )
    (OUTPUT_DIRECTORY / "home").mkdir()
    for name in ("secrets.json", "demo-accounts.json"):
        shutil.copy(home.path / name, OUTPUT_DIRECTORY / "home")


if __name__ == "__main__":
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=PROJECT_ROOT, text=True)
    if not head.startswith(COMMIT):
        sys.exit(f"PYTHONPATH must name a checkout of {COMMIT}, not {PROJECT_ROOT}.")
    with tempfile.TemporaryDirectory() as directory:
        generate_fixture(Home(Path(directory).resolve()))
