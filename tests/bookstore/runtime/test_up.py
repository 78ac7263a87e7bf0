"""`bookstore up`, and the commands that run alongside it."""

import json
import signal
import socket
from functools import partial

import httpx
import psutil
import pytest

from bookstore.project.settings.environment import env
from bookstore.runtime.model_names import FALLBACK_MODEL, get_ollama_name
from bookstore.runtime.stack import is_healthy, is_listening
from tests.bookstore.runtime.mock_ollama import mock_ollama
from tests.bookstore.runtime.operator import Operator, filter_alive, wait_until

COUNT = "from django.contrib.auth.models import User; print(User.objects.count())"


@pytest.fixture
def ollama():
    with mock_ollama(models=[get_ollama_name(FALLBACK_MODEL)]) as server:
        yield server


@pytest.fixture
def operator(tmp_path, ollama):
    # Too long for a socket, with a space, and closed to the user that root runs PostgreSQL as.
    tmp_path.chmod(0o700)
    directory = tmp_path / ("kitapçı dükkânı " * 8).strip()
    return Operator(directory, OLLAMA_HOST=ollama.url, BOOKSTORE_ROUTER="false")


def test_up_starts_recovers_from_kill_and_stops(operator, ollama):
    with operator.up("--no-web") as up:
        assert "bookstore createsuperuser" in operator.output.read_text()
        assert not (operator.home / "demo-accounts.json").exists()
        assert "already running" in operator.refused("up")
        operator.succeed("createsuperuser", "--no-input", "--username=boss", "--email=b@x.org")
        with operator.running("runserver", operator.port, "--noreload"):
            wait_until(lambda: is_healthy(operator.url), seconds=300)
        wait_until(lambda: not is_listening(operator.url))
        killed = psutil.Process(up.pid).children(recursive=True)
        up.kill()

    with operator.up("--demo") as up:
        assert is_healthy(operator.url)
        wait_until(lambda: not filter_alive(killed))
        accounts = json.loads((operator.home / "demo-accounts.json").read_text())
        operator.wait_for_output(f"Ollama has the model {FALLBACK_MODEL}", up)
        assert operator.url in operator.output.read_text()
        assert accounts["ada"] in operator.output.read_text()
        assert int(operator.succeed("shell", "-v0", "-c", COUNT)) == len(accounts) + 1
        assert "No migrations to apply" in operator.succeed("migrate")
        for command in ("export_audit", "verify_audit"):
            assert operator.run_with_closed_stdout(command) == (128 + signal.SIGPIPE, "")
        operator.succeed("backup", "saved")
        assert "BOOKSTORE_AUDIT_KEY" in (operator.folder / "saved" / "keys.json").read_text()
        # The worker warms up the fallback model, not the default that could not be pulled.
        wait_until(lambda: ollama.chats)

        started = psutil.Process(up.pid).children(recursive=True)
        up.send_signal(signal.SIGINT)
        assert up.wait(60) == 0
        wait_until(lambda: not filter_alive(started), seconds=2)

    assert operator.refused("shell").startswith("No stack is running")


def test_up_restarts_the_shop_worker_when_its_beat_dies(operator):
    def find_beat():
        pid = int((operator.home / "run" / "shop.pid").read_text().split()[0])
        children = psutil.Process(pid).children()
        return [c for c in children if any("beat-schedule" in f.path for f in c.open_files())]

    operator.variables["BOOKSTORE_MODEL"] = "none"
    del operator.variables["BOOKSTORE_ROUTER"]
    with operator.up("--no-web") as up:
        (beat,) = wait_until(find_beat, seconds=300)
        beat.kill()
        operator.wait_for_output("shop ended with status", up)


def test_up_reports_missing_model_and_keeps_serving(operator):
    operator.variables["BOOKSTORE_MODEL"] = "lama3"
    with operator.up() as up:
        operator.wait_for_output("goes on without", up)
        last = operator.output.read_text().splitlines()[-1]
        assert last.startswith("Could not get the model lama3 from Ollama's library")
        health = partial(httpx.get, f"{operator.url}/healthz", trust_env=False, timeout=30)
        wait_until(lambda: health().json() == {"model": "down"})
        assert is_healthy(operator.url)
        started = psutil.Process(up.pid).children(recursive=True)
    assert up.returncode == 0
    wait_until(lambda: not filter_alive(started), seconds=2)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("BOOKSTORE_TWO_APPROVERS", "ture"),
        ("BOOKSTORE_DAILY_LIMIT", "1,500"),
        ("BOOKSTORE_URL", "help.example.com"),
        ("BOOKSTORE_LANGUAGE", "Turkish"),
        ("BOOKSTORE_TIME_ZONE", "Istanbul"),
    ],
)
def test_invalid_setting_gives_one_line_error(operator, variable, value):
    assert operator.refused("up", **{variable: value}).startswith(f"{variable} must be")


def test_env_reads_values_literally(monkeypatch):
    monkeypatch.setenv("WRITTEN", "$ecret")
    monkeypatch.setenv("EMPTY", "")
    assert (env.str("WRITTEN", ""), env.int("EMPTY", 7)) == ("$ecret", 7)


def test_misspelt_command_gets_suggestion(operator):
    assert "Did you mean migrate?" in operator.run("migarte").stderr


def test_port_in_use_gives_one_line_error(operator):
    with socket.create_server(("127.0.0.1", operator.port)):
        line = operator.refused("up", "--port", operator.port)
    assert line == f"Port {operator.port} is taken: choose another with --port."


def test_database_error_is_one_line_without_password(operator):
    url = f"postgresql://boss:hush@127.0.0.1:{operator.port}/shop"
    # As an editor on Windows saves it.
    (operator.folder / ".env").write_text(f'DATABASE_URL="{url}" # mine\r\n', encoding="utf-8-sig")
    line = operator.refused("migrate")
    assert "DATABASE_URL" in line
    assert f"port {operator.port}" in line
    assert "hush" not in line


def test_https_configuration_passes_deployment_checks(operator):
    operator.succeed(
        *("check", "--deploy", "--fail-level=WARNING"), BOOKSTORE_URL="https://help.example.com"
    )
    assert not operator.home.exists()
