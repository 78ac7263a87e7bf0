"""Restarts processes that exit, and leaves no orphans however the parent process exits."""

import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import psutil

from bookstore.runtime.data_directory import DataDirectory
from bookstore.runtime.errors import StackError

# An agent worker's first start trains its classifier, which takes minutes on a busy machine.
START_SECONDS = 900
STOP_SECONDS = 8
MAX_BACKOFF_SECONDS = 10
MAX_LOG_BYTES = 20_000_000


@dataclass(frozen=True)
class LaunchSpec:
    """How to start and stop one process."""

    command: Sequence[str]
    environment: Mapping[str, str]
    stop_signal: signal.Signals = signal.SIGTERM
    popen_options: Mapping[str, Any] = field(default_factory=dict)


class ParentDeathWatchdog:
    """Runs a shell `script` if this process dies before `cancel`, even by SIGKILL."""

    def __init__(self, script: str, *arguments: str) -> None:
        # Nothing is ever written to the pipe: `read` returns when the kernel closes our end.
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; {script}", "bookstore-watchdog", *arguments],
            env={"PATH": os.environ.get("PATH", os.defpath)},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def cancel(self) -> None:
        self._shell.kill()
        self._shell.communicate()


class SupervisedProcess:
    """A process that is restarted whenever it exits, until it is stopped."""

    def __init__(
        self, name: str, spec: LaunchSpec, data_dir: DataDirectory, report: Callable[[str], None]
    ) -> None:
        self.name = name
        self.log = data_dir.ensure_directory("logs") / f"{name}.log"
        self.exit_count = 0
        self._spec = spec
        self._report = report
        self._pid_file = data_dir.ensure_directory("run") / f"{name}.pid"
        self._stopping = threading.Event()
        self._lock = threading.Lock()
        self._spawn_process()
        self._thread = threading.Thread(target=self._monitor_process, name=name, daemon=True)
        self._thread.start()

    @property
    def pid(self) -> int:
        return self._process.pid

    def wait_until(self, is_ready: Callable[[], bool], seconds: float = START_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        while not is_ready():
            if self.exit_count >= 3 or time.monotonic() > deadline:
                log_tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-15:])
                raise StackError(f"{self.name} did not start. {self.log} ends:\n{log_tail}")
            time.sleep(0.05)

    def request_stop(self) -> None:
        with self._lock:
            if not self._stopping.is_set():
                self._stopping.set()
                self._process.send_signal(self._spec.stop_signal)

    def stop(self, seconds: float = STOP_SECONDS) -> None:
        self.request_stop()
        self._thread.join(seconds)
        self._process.kill()
        self._thread.join()

    def rotate_log(self) -> None:
        if self.log.exists() and self.log.stat().st_size > MAX_LOG_BYTES:
            shutil.copyfile(self.log, self.log.with_suffix(".log.1"))
            os.truncate(self.log, 0)

    def _spawn_process(self) -> None:
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self._spec.command,
                env=self._spec.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._spec.popen_options,
            )
        self._watchdog = ParentDeathWatchdog(
            'kill -s "$1" "$2"; sleep 2; kill -s KILL -- "-$2"',
            self._spec.stop_signal.name.removeprefix("SIG"),
            str(self.pid),
        )
        self._pid_file.write_text(f"{self.pid} {psutil.Process(self.pid).create_time()}")

    def _monitor_process(self) -> None:
        backoff = 0.1
        while True:
            start_time = time.monotonic()
            code = self._process.wait()
            # A killed worker orphans its pool, and a killed Ollama its runner.
            _kill_group(self.pid)
            self._watchdog.cancel()
            self._pid_file.unlink(missing_ok=True)
            if self._stopping.is_set():
                return
            self.exit_count += 1
            self._report(f"{self.name} ended with status {code} and is restarting: see {self.log}")
            was_stable = time.monotonic() - start_time > MAX_BACKOFF_SECONDS
            backoff = 0.2 if was_stable else min(backoff * 2, MAX_BACKOFF_SECONDS)
            self._stopping.wait(backoff)
            with self._lock:
                if self._stopping.is_set():
                    return
                self._spawn_process()


def kill_orphans(data_dir: DataDirectory) -> None:
    """Kill the processes that an earlier stack left running. The caller holds the stack lock."""
    for file in data_dir.ensure_directory("run").glob("*.pid"):
        with suppress(psutil.NoSuchProcess, ValueError):
            pid, created = file.read_text().split()
            process = psutil.Process(int(pid))
            # The pid may have been reused by an unrelated process.
            if abs(process.create_time() - float(created)) < 1:
                _kill_group(process.pid)
                while process.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.02)
        file.unlink()


def _kill_group(group_id: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group_id, signal.SIGKILL)
