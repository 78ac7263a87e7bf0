"""What oversized requests cost a real web process: python -m tests.benchmarks.request_limits"""

import argparse
import json
import os
import socket
import time
from contextlib import suppress
from pathlib import Path

import django
import httpx
import psutil

from bookstore.runtime.stack import run_temporary_stack

BODY_BYTES, CHUNK_BYTES = 400 * 10**6, 100_000
BOOKS_BODY = json.dumps({"books": [{}] * 73_000})


def post_large_body(address, *, is_chunked):
    """Return the bytes that the socket accepted, and the response's status."""
    framing = "Transfer-Encoding: chunked" if is_chunked else f"Content-Length: {BODY_BYTES}"
    chunk, sent_bytes = bytes(CHUNK_BYTES), 0
    with socket.create_connection(address) as client:
        client.sendall(
            f"POST /accounts/login/ HTTP/1.1\r\nHost: localhost\r\n{framing}\r\n\r\n".encode()
        )
        with suppress(ConnectionError):
            while sent_bytes < BODY_BYTES:
                client.sendall(b"%x\r\n%b\r\n" % (CHUNK_BYTES, chunk) if is_chunked else chunk)
                sent_bytes += CHUNK_BYTES
            client.sendall(b"0\r\n\r\n" if is_chunked else b"")
        return f"status {client.recv(12).split()[1].decode()}, {sent_bytes / 1e6:.1f} MB sent"


def get_peak_megabytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def print_cost(label, pid, send_request):
    process = psutil.Process(pid)
    # Resets the peak.
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    peak, cpu, started_at = get_peak_megabytes(pid), sum(process.cpu_times()[:2]), time.monotonic()
    written_bytes = process.io_counters().write_chars
    outcome = send_request()
    print(
        f"{label}: {outcome}, {time.monotonic() - started_at:.2f} s,"
        f" {sum(process.cpu_times()[:2]) - cpu:.2f} s of CPU,"
        f" {get_peak_megabytes(pid) - peak:.0f} MB more memory,"
        f" {(process.io_counters().write_chars - written_bytes) / 1e6:.1f} MB written"
    )


def measure_requests(stack):
    from django.test import Client

    from bookstore.runtime import demo
    from tests.support.actions import create_card

    demo.create_orders(users := demo.create_accounts())
    (browser := Client()).force_login(users["ada"])
    cookies = {"sessionid": browser.cookies["sessionid"].value, "csrftoken": "a" * 32}
    headers = {"X-CSRFToken": "a" * 32, "Content-Type": "application/json"}
    path, pid = (
        f"/api/v1/cards/{create_card(users['ada'], 1042).id}/confirm/",
        stack.processes["web"].pid,
    )
    with httpx.Client(base_url=stack.url, cookies=cookies, headers=headers, timeout=300) as client:

        def post_books(body):
            response = client.post(path, content=body)
            return f"status {response.status_code}, a reply of {len(response.content)} bytes"

        post_books('{"books": [{}]}')
        client.post("/accounts/login/", content=bytes(100_000))
        print_cost("292 KB of books", pid, lambda: post_books(BOOKS_BODY))
    print_cost("400 MB", pid, lambda: post_large_body(stack.address, is_chunked=False))
    print_cost("400 MB, chunked", pid, lambda: post_large_body(stack.address, is_chunked=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", help="another checkout to run the web process from")
    source = parser.parse_args().source
    with run_temporary_stack() as stack:
        os.environ.update(stack.build_environment("command"))
        django.setup()
        stack.start("web", {"PYTHONPATH": source, "UVICORN_APP_DIR": source} if source else {})
        measure_requests(stack)
