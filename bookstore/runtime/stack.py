"""A running stack: the services of one data directory, and the processes that use them."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlsplit

from bookstore.runtime import ollama_server, postgres, roles, supervisor, valkey
from bookstore.runtime.data_directory import DataDirectory
from bookstore.runtime.environment import PUBLISHED, SYSTEM, build_environment, filter_variables
from bookstore.runtime.errors import StackError
from bookstore.runtime.model_names import DEFAULT_MODEL
from bookstore.runtime.processes import MANAGE, PREPARE, PROCESSES, build_command
from bookstore.runtime.supervisor import LaunchSpec, SupervisedProcess

LOOPBACK = "127.0.0.1"
ALL_INTERFACES = ("0.0.0.0", "::")
SERVICES = {"postgres": "DATABASE_URL", "valkey": "REDIS_URL", "ollama": "OLLAMA_HOST"}


def find_free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def build_http_url(host: str, port: int) -> str:
    """Return the local URL of a server that listens on `host` and `port`."""
    host = LOOPBACK if host in ALL_INTERFACES else host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_listening(url: str) -> bool:
    address = urlsplit(url)
    try:
        socket.create_connection((address.hostname, address.port or 80), timeout=1).close()
    except OSError:
        return False
    return True


def is_healthy(url: str) -> bool:
    """Return whether the site at `url` can accept a message."""
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=15)) as connection:
        try:
            connection.request("GET", "/healthz", headers={"Host": "localhost"})
            return connection.getresponse().status == 200
        except OSError, HTTPException:
            return False


class Stack:
    """Created by `run_stack` or `run_temporary_stack`."""

    def __init__(
        self,
        data_dir: DataDirectory,
        variables: Mapping[str, str],
        address: tuple[str, int],
        *,
        durable: bool,
        report: Callable[[str], None],
    ) -> None:
        self.data_dir = data_dir
        self.address = address
        self.url = build_http_url(*address)
        self.processes: dict[str, SupervisedProcess] = {}
        self._durable = durable
        self._report = report
        self._resources = ExitStack()

        explicit = filter_variables(variables, "*")
        self.managed_services = [name for name in SERVICES if SERVICES[name] not in explicit]
        superuser, password = data_dir.secrets["superuser"], data_dir.secrets["valkey"]
        self.variables = {
            "DATABASE_URL": f"postgresql://postgres:{superuser}@{LOOPBACK}:{find_free_port()}/bookstore",
            "REDIS_URL": f"redis://:{password}@{LOOPBACK}:{find_free_port()}/0",
            "OLLAMA_HOST": build_http_url(LOOPBACK, find_free_port()),
            "BOOKSTORE_URL": self.url,
        } | explicit

    def build_environment(self, name: str) -> dict[str, str]:
        return build_environment(name, self.variables, self.data_dir)

    def get_database_url(self, role: str) -> str:
        admin_url = self.variables["DATABASE_URL"]
        if role == "superuser":
            return admin_url
        return roles.build_login_url(admin_url, role, self.data_dir.secrets[role])

    def publish_variables(self) -> None:
        self.data_dir.publish_variables(filter_variables(self.variables, *PUBLISHED))

    def start(
        self,
        name: str,
        extra_env: Mapping[str, str] | None = None,
        *,
        port: int | None = None,
        wait: bool = True,
    ) -> SupervisedProcess:
        """Start and supervise a process or service. `agent.2` is a second `agent`.

        `wait` blocks until the web or a service responds. Workers need no wait, because their tasks
        stay in the broker.
        """
        if name in self.processes:
            raise StackError(f"{name} is already running.")
        address = (self.address[0], port or self.address[1])
        spec = self._build_launch_spec(name, address, extra_env or {})
        self.processes[name] = SupervisedProcess(name, spec, self.data_dir, self._report)
        if wait:
            self.wait_until_ready(name, port=port)
        return self.processes[name]

    def wait_until_ready(self, name: str, *, port: int | None = None) -> None:
        is_ready = {
            "postgres": lambda: postgres.is_ready(self.variables["DATABASE_URL"]),
            "valkey": lambda: valkey.is_ready(self.variables["REDIS_URL"]),
            "ollama": lambda: ollama_server.is_ready(self.variables["OLLAMA_HOST"]),
            "web": lambda: is_listening(build_http_url(self.address[0], port or self.address[1])),
        }.get(name.partition(".")[0])
        if is_ready:
            self.processes[name].wait_until(is_ready)

    def stop(self, *names: str) -> None:
        """Stop the processes `names` concurrently, ignoring any that is not running."""
        stopping = [self.processes[name] for name in names if name in self.processes]
        deadline = time.monotonic() + supervisor.STOP_SECONDS
        for process in stopping:
            process.request_stop()
        for process in stopping:
            process.stop(max(0, deadline - time.monotonic()))
            del self.processes[process.name]

    def start_storage_services(self) -> None:
        """Start the broker and the database, and create the roles."""
        names = [name for name in ("valkey", "postgres") if name in self.managed_services]
        for name in names:
            self.start(name, wait=False)
        for name in names:
            self.wait_until_ready(name)
        if not valkey.is_ready(self.variables["REDIS_URL"]):
            raise StackError("Nothing answers at REDIS_URL: check its address and password.")
        roles.create_roles(self.variables["DATABASE_URL"], self.data_dir.secrets)

    def start_model(self) -> str:
        """Start Ollama unless it is external, download the model and return its name."""
        host = self.variables["OLLAMA_HOST"]
        if "ollama" in self.managed_services:
            self.start("ollama")
        elif not ollama_server.is_ready(host):
            raise StackError("Nothing answers at OLLAMA_HOST.")
        requested = self.variables.get("BOOKSTORE_MODEL", DEFAULT_MODEL)
        model = ollama_server.ensure_model(host, requested, self._report)
        self.variables["BOOKSTORE_MODEL"] = model
        self.publish_variables()
        if model != requested and "agent-model" in self.processes:
            self.stop("agent-model")
            self.start("agent-model")
        return model

    def run_management_command(self, *arguments: str, process: str = "command") -> str:
        """Run a management command to completion, and return its output."""
        return self._run_command(arguments[0], [*MANAGE, *arguments], process)

    def prepare(self, *, demo: bool) -> str:
        """Migrate, audit the policy and optionally seed the demo. Return operator advice."""
        return self._run_command("The start", [*PREPARE, *(["--demo"] if demo else [])], "migrate")

    def mark_restored(self) -> str:
        """Mark a migrated database as restored. Returns a summary for the operator."""
        return self._run_command("Marking", [*PREPARE, "--mark-restored"], "migrate")

    def migrate(self) -> None:
        self.run_management_command("migrate", "--no-input", "--skip-checks", process="migrate")

    def close(self) -> None:
        # Storage stops last, so that the other processes can finish their work.
        self.stop(*(name for name in self.processes if name not in ("postgres", "valkey")))
        self.stop(*self.processes)
        self._resources.close()

    def _run_command(self, title: str, command: list[str], process: str) -> str:
        environment = self.build_environment(process)
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        if result.returncode:
            raise StackError(f"{title} failed: {result.stderr.strip() or result.stdout}")
        return result.stdout

    def _build_launch_spec(
        self, name: str, address: tuple[str, int], extra: Mapping[str, str]
    ) -> LaunchSpec:
        kind = name.partition(".")[0]
        if kind in PROCESSES:
            environment = self.build_environment(kind) | dict(extra)
            return LaunchSpec(build_command(name, self.data_dir, address, environment), environment)
        if kind == "ollama":
            return ollama_server.build_launch_spec(self.data_dir, self.variables | dict(extra))
        port = urlsplit(self.variables[SERVICES[kind]]).port
        assert port is not None
        if kind == "valkey":
            return valkey.build_launch_spec(self.data_dir, port)
        server = postgres.prepare_server(self.data_dir, port, durable=self._durable)
        return self._resources.enter_context(server)


@contextmanager
def run_stack(
    data_dir: DataDirectory,
    variables: Mapping[str, str],
    address: tuple[str, int] = (LOOPBACK, 8000),
    *,
    durable: bool = True,
    report: Callable[[str], None] = lambda message: None,
) -> Iterator[Stack]:
    """Lock `data_dir` and start its storage. Every process is stopped on exit."""
    with data_dir.acquire_lock():
        supervisor.kill_orphans(data_dir)
        stack = Stack(data_dir, variables, address, durable=durable, report=report)
        try:
            stack.start_storage_services()
            yield stack
        finally:
            stack.close()


@contextmanager
def run_temporary_stack(
    options: Mapping[str, str] | None = None, *, migrate: bool = True
) -> Iterator[Stack]:
    """Run PostgreSQL and Valkey in a temporary directory, for tests and evaluations.

    Only the model and its store are inherited from the caller's configuration, so the stack cannot
    reach a real database, shop or mail server. `options` adds variables.
    """
    inherited = filter_variables(os.environ, *SYSTEM, "BOOKSTORE_MODEL", "OLLAMA_MODELS")
    data_dir = DataDirectory(Path(tempfile.mkdtemp(prefix="bookstore-scratch-")).resolve())
    watchdog = supervisor.ParentDeathWatchdog('sleep 3; rm -rf -- "$1"', str(data_dir.path))
    try:
        variables = inherited | {"OLLAMA_NOPRUNE": "1"} | dict(options or {})
        address, report = (LOOPBACK, find_free_port()), partial(print, file=sys.stderr)
        with run_stack(data_dir, variables, address, durable=False, report=report) as stack:
            if migrate:
                stack.migrate()
            stack.publish_variables()
            yield stack
    finally:
        shutil.rmtree(data_dir.path, ignore_errors=True)
        watchdog.cancel()
