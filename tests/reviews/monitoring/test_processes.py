"""Metrics, sealing, logs and error reports, from real processes."""

import gzip
import json
import logging
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from uuid import uuid4

import httpx
import pytest
from django.db.models import F
from prometheus_client.parser import text_string_to_metric_families

from assistant.models import Turn
from assistant.turns.send import send_message, start_conversation
from audit.models import Seal
from audit.writer import SYSTEM, Entry, write_entry
from bookstore.project.logging import Formatter, bind_turn_id
from bookstore.runtime.stack import find_free_port
from reviews.monitoring import days, verification
from tests.bookstore.runtime.operator import wait_until
from tests.support.actions import cancel_via_card
from tests.support.agent import build_call_step

TOKEN = "a-token-for-the-scraper"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def parse_samples(text):
    return {
        (sample.name.removeprefix("bookstore_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_metrics_need_the_token(admin, client_of, settings):
    client = client_of(admin)
    assert client.get("/metrics", headers={"Authorization": "Bearer "}).status_code == 404
    settings.METRICS_TOKEN = TOKEN
    assert client.get("/metrics").status_code == 401
    assert client.get("/metrics", headers={"Authorization": "Bearer ğ"}).status_code == 401
    assert client.get("/metrics", headers=BEARER).status_code == 200


def test_every_web_process_reports_the_work_of_all(agent, ada, stack, running, monkeypatch):
    for _time in range(2):
        agent.say(ada, "orders?", build_call_step("get_my_orders"))
    Turn.objects.update(finished_at=F("created_at") + timedelta(milliseconds=240))
    cancel_via_card(ada, 1042)
    cancel_via_card(ada, 1045)
    monkeypatch.setattr(days, "COMMIT_DELAY", timedelta(0))
    days.aggregate_days()

    env, port = {"BOOKSTORE_METRICS_TOKEN": TOKEN}, find_free_port()
    with running("web", env=env):
        try:
            stack.start("web.2", env, port=port)
            urls = (stack.url, f"http://127.0.0.1:{port}")
            scrapes = [httpx.get(f"{url}/metrics", headers=BEARER, timeout=60) for url in urls]
        finally:
            stack.stop("web.2")

    expected = {
        ("turns_total", "done", "model"): 2,
        ("tool_calls_total", "get_my_orders"): 2,
        ("turn_seconds_bucket", "0.15", "model"): 0,
        ("turn_seconds_bucket", "0.25", "model"): 2,
        ("turn_seconds_sum", "model"): 0.48,
        ("refund_amount_total", "TRY", "self_service"): 650,
        ("reviews_waiting",): 1,
        ("unpaid_refunds", "due"): 1,
        ("switch_on", "assistant"): 1,
    }
    for scrape in scrapes:
        samples = parse_samples(scrape.text)
        assert {name: samples.get(name) for name in expected} == expected


def test_the_shop_worker_seals_and_verifies_a_long_trail(auditor, client_of, running, monkeypatch):
    monkeypatch.setattr(verification, "MAX_INLINE_ROWS", 0)
    client, page = client_of(auditor), "/admin/audit/seal/"
    write_entry(Entry(SYSTEM, "step"))
    with running("shop", "beat"):
        wait_until(Seal.objects.exists)
        assert client.post(page).status_code == 302
        result = wait_until(lambda: client.get(page).context["result"])

    assert (result.report.is_intact, result.report.sealed) == (True, 1)


def test_the_verification_page_waits_for_one_run_at_a_time(auditor, client_of, monkeypatch):
    monkeypatch.setattr(verification, "MAX_INLINE_ROWS", -1)
    client, page = client_of(auditor), "/admin/audit/seal/"

    assert b"64 hexadecimal digits" in client.post(page, {"checkpoint": "12"}).content
    assert client.post(page, follow=True)["Refresh"]
    assert b"A check is under way" in client.post(page, follow=True).content


def test_a_log_line_names_its_turn_and_no_person_or_token():
    turn = uuid4()
    secrets = [
        *("ada@example.com", "4111 1111 1111 1111", "+90 532 123 45 67", "hunter2"),
        *("signature=abc", "Vq3xT9-kLm2_Zp8RwY5uB7nC1dE4fG6hJ0sA9iO3eU8", "Moda Cd. 3"),
    ]
    text = "order 1042 {} {} {} redis://:{}@host /link/?{} {}\nDETAIL:  Row has ({})".format(
        *secrets
    )
    error = ValueError(text)
    failure = logging.makeLogRecord({"msg": text, "exc_info": (ValueError, error, None)})
    failure.request = "attached by a library"

    with bind_turn_id(turn):
        line = Formatter().format(failure)

    assert json.loads(line)["turn"] == str(turn)
    assert line.count("order 1042") == 2
    assert [secret for secret in [*secrets, "attached"] if secret in line] == []
    assert "turn" not in json.loads(Formatter().format(failure))


@pytest.fixture
def sentry():
    """A local fake Sentry server. Yields its DSN and the bodies that it receives."""
    bodies = []

    class SentryHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            bodies.append(gzip.decompress(body).decode())
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), SentryHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://key@127.0.0.1:{server.server_port}/1", bodies
        server.shutdown()


def test_errors_reach_the_log_and_sentry_without_personal_data(
    ada, client_of, running, stack, sentry, superuser_sql
):
    dsn, bodies = sentry
    session = client_of(ada).cookies["sessionid"].value
    conversation = start_conversation(ada.pk)
    preset = [{"tool": "get_my_orders", "arguments": {}}]
    superuser_sql.execute("ALTER TABLE bookstore_orderline RENAME TO hidden")
    try:
        with running("web", "agent", env={"SENTRY_DSN": dsn}):
            turn = send_message(conversation=conversation, text="I am Lovelace", preset=preset)
            url = f"{stack.url}/orders/?email=ada@example.com"
            assert httpx.get(url, cookies={"sessionid": session}, timeout=60).status_code == 500
            wait_until(lambda: len(bodies) >= 2)
            log = stack.processes["agent"].log
            wait_until(lambda: f'"Worked on a turn", "turn": "{turn.id}"' in log.read_text())
    finally:
        superuser_sql.execute("ALTER TABLE hidden RENAME TO bookstore_orderline")

    events = [json.loads(body.splitlines()[2]) for body in bodies]
    tags = [event["tags"] for event in events]
    assert {"process": "agent", "turn": str(turn.id)} in tags
    assert {"process": "web"} in tags
    assert {event["exception"]["values"][-1]["type"] for event in events} == {"ProgrammingError"}
    output = "".join([*bodies, log.read_text(), log.with_name("web.log").read_text()])
    assert [value for value in ("Lovelace", "ada@", session, '"vars"') if value in output] == []
