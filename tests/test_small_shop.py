"""A small shop from start to end, on real processes, with the examples in docs/going-live.md."""

import base64
import os
import re
import secrets
import shlex
import subprocess
import sys
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from django.utils import timezone
from dotenv import dotenv_values

from bookstore.models import Conflict, Delivery, Order, ShopEvent
from tests.bookstore.integrations.shop import SECRET, Receiver
from tests.bookstore.runtime.operator import wait_until

GUIDE = (Path(__file__).parents[1] / "docs/going-live.md").read_text(encoding="utf-8")
TIMEOUT_SECONDS = 180


def extract_examples(language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE))


wait_for = partial(wait_until, seconds=TIMEOUT_SECONDS)


class FakeShop:
    """The `shop` object that the guide leaves for the shop to implement."""

    def __init__(self):
        self.calls, self.payments = [], {}

    def hold(self, order):
        self.calls.append(("hold", order))

    def cancel_without_refund(self, order):
        self.calls.append(("cancel", order))

    def refund(self, order, amount, key):
        self.payments.setdefault(key, (order, amount))
        return SimpleNamespace(declined=False, reference=f"re_{order}")


@pytest.fixture
def integration(db, stack, running, tmp_path, monkeypatch):
    """Run the guide's settings, with local URLs, and its Python behind a real endpoint."""
    with ExitStack() as cleanup:
        receiver, shop, namespace = cleanup.enter_context(Receiver()).start(), FakeShop(), {}
        text = extract_examples("ini").replace("whsec_THIRD_SECRET", SECRET)
        for name in ("FIRST_SECRET", "SECOND_SECRET"):
            text = text.replace(name, base64.b64encode(secrets.token_bytes(32)).decode())
        (tmp_path / "guide.env").write_text(text)
        variables = dotenv_values(tmp_path / "guide.env")
        del variables["EMAIL_URL"]
        variables |= {"BOOKSTORE_URL": stack.url, "BOOKSTORE_WEBHOOK_URL": receiver.url}
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        exec(extract_examples("python"), namespace)
        cleanup.callback(namespace["api"].close)

        def handle_request(message):
            namespace["handle_webhook"](*message["raw"], shop)
            return 204

        receiver.answer = handle_request
        cleanup.enter_context(running("agent"))
        cleanup.enter_context(running("shop", "beat", "web", env=variables))
        yield SimpleNamespace(shop=shop, receiver=receiver, **namespace)


def run_console_examples(stack, directory):
    (directory / "orders.csv").write_text(extract_examples("csv"), encoding="utf-8")
    for step in extract_examples("console").split("$ bookstore ")[1:]:
        arguments, _, expected_output = step.partition("\n")
        result = subprocess.run(
            [
                sys.executable,
                "-c",
                "from bookstore.runtime.cli import main; main()",
                *shlex.split(arguments),
            ],
            cwd=directory,
            env={
                "BOOKSTORE_HOME": str(stack.data_dir.path),
                "PYTHONPATH": os.pathsep.join(sys.path),
            },
            capture_output=True,
            text=True,
        )
        assert result.stdout.startswith(expected_output), result.stdout + result.stderr
        assert Order.objects.exists() != ("--dry-run" in arguments)


class CustomerClient(httpx.Client):
    def __init__(self, site, link):
        super().__init__(base_url=f"{site}/api/v1/", timeout=TIMEOUT_SECONDS)
        self.get(link)
        assert self.submit(link).status_code == 302

    def submit(self, url, **body):
        return self.post(url, json=body, headers={"X-CSRFToken": self.cookies["csrftoken"]})

    def send_message(self, text):
        conversation = self.submit("conversations/").json()["id"]
        turn = self.submit(f"conversations/{conversation}/messages/", text=text).json()["turn"]
        wait_for(lambda: self.get(f"turns/{turn}/").json()["status"] in ("done", "failed"))
        return self.get(f"turns/{turn}/").json()

    def cancel_order(self, number):
        self.send_message(f"Please cancel order {number}")
        (card,) = self.get("cards/").json()["results"]
        return self.submit(f"cards/{card['id']}/confirm/").json()["outcome"]


def test_going_live_examples_run_from_import_to_paid_refund(integration, stack, tmp_path):
    run_console_examples(stack, tmp_path)

    with closing(
        CustomerClient(stack.url, integration.build_sign_in_link("elif@example.com"))
    ) as elif_:
        assert {o["number"] for o in elif_.get("orders/").json()["results"]} == {"2001", "2002"}
        assert elif_.cancel_order(2001) == "cancelled"
        wait_for(lambda: Delivery.objects.filter(event__kind="refund.due", outcome="delivered"))
        assert "650.00 TRY was paid" in elif_.send_message("Where is my refund?")["reply"]
        assert "650.00 TRY was paid" in elif_.get(f"{stack.url}/orders/").text

    # Neither a redelivered webhook nor an update that includes the refund pays it twice.
    integration.receiver.answer(integration.receiver.messages[-1])
    now = timezone.now()
    update = SimpleNamespace(
        **{"number": "2001", "email": "elif@example.com", "status": "cancelled", "books": []},
        **{"total": 650, "paid": 650, "refunded": 650, "placed_at": now, "updated_at": now},
    )
    integration.send_order(update)
    assert list(integration.shop.payments.values()) == [("2001", "650.00")]
    order = Order.objects.get(number="2001")
    assert (order.refunded_elsewhere, order.refunds.get().reference) == (0, "re_2001")

    # A larger order waits for support, and the shop holds its parcel.
    with closing(
        CustomerClient(stack.url, integration.build_sign_in_link("can@example.com"))
    ) as can:
        assert can.cancel_order(2003) == "sent_to_review"
    wait_for(lambda: ("hold", "2003") in integration.shop.calls)
    assert ("cancel", "2001") in integration.shop.calls
    assert not Conflict.objects.exists() and not ShopEvent.objects.filter(channel="list").exists()
