"""The interface of a platform's stateful fake, with the server and the faults that all share."""

import json
import threading
from abc import ABC, abstractmethod
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit


class Book(NamedTuple):
    title: str
    quantity: int
    # For one copy, with tax. The fake derives the SKU from the title.
    price: int


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: object
    body: bytes


@dataclass
class Response:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class OrderState:
    """What the shop's warehouse and its payment gateway see."""

    is_held: bool
    is_cancelled: bool
    # By title, the copies that are neither removed nor refunded. Titles with none are absent.
    quantities: dict[str, int]
    street: str
    # Every refund that the gateway has paid, in order.
    payments: list[Decimal]


class FakePlatform(ABC):
    """Orders are identified by their number. They are paid by card, in TRY, and go to Türkiye."""

    # The value of `settings.CONNECTOR`.
    name: str

    def __init__(self):
        self.lock = threading.RLock()
        # Requests by operation, those that met a fault included.
        self.request_counts = Counter()
        # Set when a "hang" fault has executed its request. Setting `resume_event` ends the hang.
        self.hang_event, self.resume_event = threading.Event(), threading.Event()
        self._faults = defaultdict(deque)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), RequestHandler)
        self._server.platform = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.resume_event.set()
        self._server.shutdown()
        self._server.server_close()

    def inject_faults(self, operation, *faults):
        """Apply one fault to each of the next requests of `operation`.

        "throttle", "reject" (a 503) and "lose" (a closed connection) do not execute the request.
        "drop" (a closed connection), "error" (a 502) and "hang" (no response) follow its commit.
        A callable runs before the request, and None leaves it alone.
        """
        self._faults[operation].extend(faults)

    def enable_tls(self, context):
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")

    def clear_faults(self):
        self._faults.clear()

    def serve_request(self, request):
        """Return None to close the connection without a response."""
        with self.lock:
            operation = self.classify_request(request)
            self.request_counts[operation] += 1
            fault = self._faults[operation].popleft() if self._faults[operation] else None
            if callable(fault):
                fault()
            if fault == "throttle":
                return self.build_throttled_response()
            if fault in ("reject", "lose"):
                return Response("Unavailable", 503) if fault == "reject" else None
            response = self.handle_request(request)
        if fault == "hang":
            self.hang_event.set()
            self.resume_event.wait()
        if fault == "error":
            return Response("Bad gateway", 502)
        return None if fault in ("drop", "hang") else response

    # The platform's API.

    @abstractmethod
    def get_variables(self):
        """The BOOKSTORE_* variables that connect to this fake."""

    @abstractmethod
    def classify_request(self, request):
        """Return "read" for orders, "other", or the write that `request` commits.

        The writes are "hold", "release", "cancel", "remove", "address" and "refund".
        """

    @abstractmethod
    def handle_request(self, request):
        """Execute `request`, and return a Response."""

    @abstractmethod
    def build_throttled_response(self):
        """It asks for a delay of at most 0.1 seconds."""

    # What happens in the shop.

    @abstractmethod
    def add_order(self, number, email, books, shipping=0): ...

    @abstractmethod
    def add_product(self, sku, title, price, stock):
        """Create or replace a published product."""

    @abstractmethod
    def ship_order(self, number, tracking_number="TRACK1"):
        """Put every remaining copy in one parcel, even if the order is held."""

    @abstractmethod
    def refund_order(self, number, amount):
        """Pay a refund of the shop's own through the gateway, naming no copies."""

    @abstractmethod
    def delete_order(self, number): ...

    @abstractmethod
    def refuse_refunds(self, number):
        """Make every refund of the order fail, with no money moved."""

    @abstractmethod
    def revoke_credentials(self): ...

    @abstractmethod
    def build_webhook(self, number):
        """The (headers, body) of a signed request for a registered subscription to the order."""

    @abstractmethod
    def get_webhook_urls(self):
        """The URL of each active subscription."""

    @abstractmethod
    def get_order_state(self, number): ...


class RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve_request(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
        if (response := self.server.platform.serve_request(request)) is None:
            self.close_connection = True
            return
        is_text = isinstance(response.body, str)
        content = (response.body if is_text else json.dumps(response.body, default=str)).encode()
        headers = {
            "Date": self.date_time_string(),
            "Content-Type": "text/html" if is_text else "application/json",
            "Content-Length": len(content),
        }
        self.send_response_only(response.status)
        for name, value in (headers | response.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = serve_request
