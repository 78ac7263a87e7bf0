"""A mock shop: its export files, its API calls and a real webhook server."""

import base64
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from django.test import Client
from django.utils import timezone
from standardwebhooks import Webhook

from audit.writer import SHOP
from bookstore.integrations.imports import run_import
from bookstore.models import Order, OrderImport, Refund, ShopEvent

KEY = "a-key-for-tests-only-0123456789abcdef"
SECRET = "whsec_" + base64.b64encode(b"a secret for tests, and no other").decode()
HEADER = "number,email,status,placed_at,total,paid,refunded,title"


def build_row(
    number, email="new@example.com", status="processing", total=100, paid=None, refunded=""
):
    paid = total if paid is None else paid
    return f"{number},{email},{status},2026-03-30 14:30,{total},{paid},{refunded},Book {number}"


def import_rows(*rows, header=HEADER, dry_run=False, exported_at=None, **options):
    job = OrderImport(dry_run=dry_run, options=options, exported_at=exported_at or timezone.now())
    run_import(job, io.BytesIO("\n".join([header, *rows]).encode()), actor=SHOP)
    return job


def get_refund(number):
    return Refund.objects.filter(order__number=str(number)).latest("id")


def get_payment_request(number):
    """The latest request to pay."""
    return ShopEvent.objects.filter(order__number=str(number), kind="refund.due").latest("id")


def get_pending_events(number):
    events = ShopEvent.objects.filter(order__number=str(number), status__in=ShopEvent.UNFINISHED)
    return list(events.order_by("id").values_list("kind", flat=True))


class ShopApi:
    def __init__(self):
        self.client = Client(headers={"Authorization": f"Bearer {KEY}"})

    def put(self, number, **fields):
        """Send the stored order, with `fields` overridden."""
        body = {"email": "new@example.com", "total": "100", "placed_at": "2026-03-30T14:30:00Z"}
        if order := Order.objects.filter(number=str(number)).first():
            body = {
                "email": order.customer.user.email,
                "total": str(order.total),
                "placed_at": order.placed_at.isoformat(),
            }
        body |= {"status": "processing", **fields}
        return self.client.put(f"/api/v1/shop/orders/{number}/", body, "application/json")

    def report(self, request, outcome, **body):
        url = f"/api/v1/shop/refunds/{request.payment_id}/{outcome}/"
        return self.client.post(url, body, "application/json")


class Receiver(ThreadingHTTPServer):
    """Checks signatures. `answer(message)` gives a status, "hang" or "drop"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        # Bound but not listening, it refuses connections and keeps its port.
        self.server_bind()
        self.url = f"http://127.0.0.1:{self.server_port}/hooks"
        self.messages, self.answer = [], lambda message: 204
        self.response_headers = {}
        self.closing, self.listening = threading.Event(), False

    def start(self):
        self.server_activate()
        self.listening = True
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def server_close(self):
        self.closing.set()
        if self.listening:
            self.shutdown()
        super().server_close()

    def types(self, number):
        return [m["type"] for m in self.messages if m["data"]["order"] == str(number)]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, headers = self.rfile.read(int(self.headers["content-length"])), dict(self.headers)
        Webhook(SECRET).verify(body, headers)
        message = json.loads(body) | {"id": headers["webhook-id"], "raw": (body, headers)}
        self.server.messages.append(message)
        answer = self.server.answer(message)
        if answer == "hang":
            self.server.closing.wait()
        elif answer != "drop":
            self.send_response(answer)
            for name, value in self.server.response_headers.items():
                self.send_header(name, value)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    def log_message(self, *arguments):
        pass
