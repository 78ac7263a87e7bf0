"""The export against `psql \\copy`, and sealing and verifying a long trail.

python -m tests.benchmarks.audit_export [--entries 5000000]
"""

import os
import subprocess
import sys
import threading
import time
from argparse import ArgumentParser

import django
import httpx
import psutil
import psycopg
from psycopg.conninfo import conninfo_to_dict

from bookstore.runtime.programs import get_program_path
from bookstore.runtime.stack import run_temporary_stack

AUDIT_PATH = "/admin/audit/auditentry/"


def measure_seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def measure_time_and_memory(pid, action):
    """Return the seconds that `action` takes and the peak RSS of process `pid` in megabytes."""
    process, peak, done = psutil.Process(pid), [0], threading.Event()

    def sample_memory():
        while not done.wait(0.1):
            try:
                peak.append(process.memory_info().rss)
            except psutil.NoSuchProcess:
                return

    threading.Thread(target=sample_memory).start()
    seconds = measure_seconds(action)
    done.set()
    return seconds, max(peak) / 1e6


def time_exports(stack, web):
    login = conninfo_to_dict(stack.get_database_url("bookstore_app"))
    names = {"dbname": "PGDATABASE"}
    environment = {names.get(name, f"PG{name.upper()}"): value for name, value in login.items()}
    copy = [
        get_program_path("postgresql", "psql"),
        "-c",
        r"\copy audit_auditentry TO STDOUT CSV HEADER",
    ]

    def run(command, environment):
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
            measured = measure_time_and_memory(process.pid, process.wait)
        assert process.returncode == 0
        return measured

    def download():
        with web.stream("GET", f"{AUDIT_PATH}export/") as response:
            for _chunk in response.raise_for_status().iter_raw():
                pass

    command = [sys.executable, "-m", "django"]
    return {
        "psql \\copy of the bare table": run(copy, environment),
        "export_audit": run([*command, "export_audit"], stack.build_environment("command")),
        "export from admin": measure_time_and_memory(stack.processes["web"].pid, download),
        "verify_audit": run([*command, "verify_audit"], stack.build_environment("command")),
    }


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=5_000_000)
    entries = parser.parse_args().entries

    with run_temporary_stack({"BOOKSTORE_DEMO": "true"}) as stack:
        os.environ.update(stack.build_environment("command"))
        django.setup()
        from django.test import Client

        from audit.sealing import seal_new_entries
        from bookstore.runtime import demo
        from tests.benchmarks.large_data import fill_database

        users, client = demo.create_accounts(), Client()
        client.force_login(users["auditor"])
        with psycopg.connect(stack.get_database_url("superuser"), autocommit=True) as sql:
            fill_database(sql, entries // 5, entries, users["support"].pk)
        sealing = measure_seconds(lambda: seal_new_entries(seconds=3600))
        stack.start("web")
        cookies = {"sessionid": client.session.session_key}
        web = httpx.Client(base_url=stack.url, cookies=cookies, timeout=None)
        exports = time_exports(stack, web)

    print(f"{entries:,} entries, sealed in {sealing:.1f} s\n")
    print("| | Seconds | Times psql | Peak MB |\n|---|---|---|---|")
    psql = next(iter(exports.values()))[0]
    for name, (seconds, megabytes) in exports.items():
        print(f"| {name} | {seconds:.1f} | {seconds / psql:.1f} | {megabytes:.0f} |")


if __name__ == "__main__":
    main()
