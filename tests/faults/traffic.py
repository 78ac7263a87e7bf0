"""Generates traffic through the JSON API with retries, and checks the database afterwards."""

import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import httpx
import psutil
import psycopg

from tests.bookstore.runtime.operator import filter_alive, wait_until

CSRF = "x" * 32
ROUTER_MESSAGE = "Please cancel order {order}."
MODEL_MESSAGE = "Would you kindly show me order {order}?"
SEAL_QUERY = "SELECT position FROM audit_seal WHERE settled_id >= %s"
TIMEOUT_SECONDS = 90
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEST_SETTINGS = {"DJANGO_SETTINGS_MODULE": "tests.faults.settings"}


@dataclass
class Visit:
    order: str
    session: str
    turn: dict = field(default_factory=dict)
    confirm_statuses: list = field(default_factory=list)


class ShopDriver:
    def __init__(self, stack, customers):
        self.stack = stack
        self.web_urls = [stack.url]
        script = (
            f"from tests.faults.customers import create_customers; create_customers({customers})"
        )
        self._sessions = iter(
            json.loads(stack.run_management_command("shell", "-v0", "-c", script)).items()
        )
        self._requests = itertools.count()
        self._http = httpx.Client(timeout=20, trust_env=False)

    def close(self):
        self._http.close()

    def kill(self, *names):
        """Also kill the child processes, which could otherwise complete their transactions."""
        parents = [psutil.Process(self.stack.processes[name].pid) for name in names]
        targets = parents + [child for parent in parents for child in parent.children(True)]
        for target in targets:
            with suppress(psutil.NoSuchProcess):
                target.kill()
        wait_until(lambda: not filter_alive(targets))

    def has_processed_turn(self, worker):
        """A worker's children connect to the database for their first turn."""
        port = urlsplit(self.stack.get_database_url("superuser")).port
        children = psutil.Process(self.stack.processes[worker].pid).children()
        sockets = [socket for child in children for socket in child.net_connections()]
        return any(socket.raddr and socket.raddr.port == port for socket in sockets)

    def is_model_ready(self):
        with suppress(httpx.TransportError):
            response = self._http.get(f"{self.web_urls[-1]}/healthz")
            return response.status_code == 200 and response.json()["model"] == "ready"
        return False

    def stop_model_worker(self):
        """Wait for its "ready" report to expire, so it is not mistaken for the next worker's."""
        self.stack.stop("agent-model")
        wait_until(lambda: self._http.get(f"{self.web_urls[-1]}/healthz").json()["model"] == "down")

    def assert_trail_verifies(self):
        """Wait until the newest audit entry is sealed, then run `verify_audit`."""
        ((last,),) = self.run_query("SELECT max(id) FROM audit_auditentry")
        wait_until(lambda: self.run_query(SEAL_QUERY, last))
        self.stack.run_management_command("verify_audit")

    def run_query(self, query, *parameters):
        with psycopg.connect(self.stack.get_database_url("superuser")) as database:
            return database.execute(query, parameters or None).fetchall()

    def request(self, visit, path, body=None):
        """Retry across `web_urls` until a status below 500 or TIMEOUT_SECONDS."""
        headers = {
            "Cookie": f"sessionid={visit.session}; csrftoken={CSRF}",
            "X-CSRFToken": CSRF,
            "Idempotency-Key": visit.order,
        }
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            url = f"{self.web_urls[next(self._requests) % len(self.web_urls)]}/api/v1/{path}"
            with suppress(httpx.TransportError):
                method = "GET" if body is None else "POST"
                response = self._http.request(method, url, json=body, headers=headers)
                if response.status_code < 500:
                    return response
            time.sleep(0.5)
        raise AssertionError(f"{path} did not respond within {TIMEOUT_SECONDS} s")

    def send(self, message):
        visit = Visit(*next(self._sessions))
        conversation = self.request(visit, "conversations/", {}).raise_for_status().json()["id"]
        text = {"text": message.format(order=visit.order)}
        sent = self.request(visit, f"conversations/{conversation}/messages/", text)
        visit.turn = {"id": sent.raise_for_status().json()["turn"]}
        return visit

    def wait_for_reply(self, visit):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while visit.turn.get("status") not in ("done", "failed"):
            assert time.monotonic() < deadline, f"the turn never ended: {visit.turn}"
            time.sleep(0.4)
            visit.turn |= self.request(visit, f"turns/{visit.turn['id']}/").json()
        return visit

    def finish_visit(self, visit):
        """Wait for the reply, and confirm its cards."""
        for card in self.wait_for_reply(visit).turn["cards"]:
            visit.confirm_statuses.append(
                self.request(visit, f"cards/{card['id']}/confirm/", {}).status_code
            )
        return visit

    def run_visit(self, message):
        return self.finish_visit(self.send(message))

    @contextmanager
    def generate_traffic(self, *messages):
        """Start visits with `messages` while the block runs, then check each visit's records."""
        visits, futures, stop_event = [], [], threading.Event()

        def submit_visits():
            for message in itertools.cycle(messages):
                if sum(not future.done() for future in futures) < 8:
                    futures.append(pool.submit(self.run_visit, message))
                if stop_event.wait(0.4):
                    return

        with ThreadPoolExecutor(10) as pool:
            arrivals = pool.submit(submit_visits)
            try:
                yield visits
            finally:
                stop_event.set()
            arrivals.result()
        visits += [future.result() for future in futures]
        self.assert_consistent(visits)

    def assert_consistent(self, visits):
        for visit in visits:
            assert visit.turn["reply"].strip(), visit
            # 409: the confirmation committed, its response was lost, and the retry was refused.
            assert visit.confirm_statuses in ([], [200], [409]), visit
            clicked = len(visit.confirm_statuses)
            assert self.run_query(
                """
                SELECT o.status,
                    (SELECT count(*) FROM assistant_turn WHERE customer_id = o.customer_id),
                    (SELECT count(*) FROM assistant_card WHERE customer_id = o.customer_id),
                    (SELECT coalesce(sum(amount), 0) FROM bookstore_refund WHERE order_id = o.id),
                    (SELECT count(*) FROM audit_auditentry WHERE customer_id = o.customer_id
                        AND tool = 'confirm_cancellation' AND decision = 'allowed')
                FROM bookstore_order o WHERE number = %s
                """,
                visit.order,
            ) == [("cancelled" if clicked else "processing", 1, clicked, 100 * clicked, clicked)]

    def wait_until_serving(self, message):
        visit = wait_until(
            lambda: (v := self.run_visit(message)).confirm_statuses and v, TIMEOUT_SECONDS
        )
        self.assert_consistent([visit])
        return visit

    def wait_until_model_responds(self):
        def completes_turn():
            return self.run_visit(MODEL_MESSAGE).turn["status"] == "done"

        wait_until(lambda: self.is_model_ready() and completes_turn(), seconds=240)

    @contextmanager
    def suspend_process(self, name):
        process = psutil.Process(self.stack.processes[name].pid)
        process.suspend()
        try:
            yield
        finally:
            process.resume()

    @contextmanager
    def block_write(self, table):
        """Enter the block once a transaction is blocked on writing to `table`."""
        database = psycopg.connect(self.stack.get_database_url("superuser"))
        try:
            database.execute(f"LOCK TABLE {table} IN SHARE MODE")
            waiting = "SELECT pid FROM pg_locks WHERE NOT granted AND relation = %s::regclass"
            wait_until(lambda: self.run_query(waiting, table))
            yield
        finally:
            database.close()
