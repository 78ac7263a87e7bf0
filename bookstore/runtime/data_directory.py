"""BOOKSTORE_HOME: the directory with one installation's database, secrets and logs."""

import fcntl
import json
import os
import secrets
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bookstore.runtime.errors import StackError
from bookstore.runtime.roles import ROLES

KEYS = ("SECRET_KEY", "BOOKSTORE_AUDIT_KEY")
SECRET_NAMES = (*KEYS, "valkey", "superuser", *ROLES)


@dataclass(frozen=True)
class DataDirectory:
    path: Path

    @classmethod
    def from_environment(cls) -> DataDirectory:
        data = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
        path = Path(os.environ.get("BOOKSTORE_HOME") or data / "bookstore")
        return cls(path.expanduser().resolve())

    def ensure_directory(self, name: str) -> Path:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.path / name).mkdir(mode=0o700, exist_ok=True)
        return self.path / name

    def write(self, name: str, text: str) -> Path:
        """Write the file `name` atomically, readable only by its owner."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=self.path, delete=False) as temporary:
            temporary.write(text)
            temporary.flush()
            os.fsync(temporary.fileno())
        return Path(temporary.name).replace(self.path / name)

    @cached_property
    def secrets(self) -> dict[str, str]:
        """Keys and passwords, generated on first use."""
        file = self.path / "secrets.json"
        # Two processes that start concurrently in a new directory must get the same keys.
        with (self.ensure_directory("run") / "secrets.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not file.exists():
                generated = {name: secrets.token_urlsafe(48) for name in SECRET_NAMES}
                self.write(file.name, json.dumps(generated, indent=2))
        return dict(json.loads(file.read_text()))

    def replace_secrets(self, replacements: Mapping[str, str]) -> None:
        self.secrets.update(replacements)
        self.write("secrets.json", json.dumps(self.secrets, indent=2))

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Hold the exclusive stack lock. The kernel releases it however this process exits."""
        with (self.ensure_directory("run") / "stack.lock").open("w") as lock:
            # Other commands hold the lock briefly, to check whether a stack is running.
            for _ in range(10):
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    time.sleep(0.05)
            else:
                raise StackError(f"A stack is already running in {self.path}: stop it first.")
            (self.path / "running.json").unlink(missing_ok=True)
            try:
                yield
            finally:
                (self.path / "running.json").unlink(missing_ok=True)

    def publish_variables(self, variables: Mapping[str, str]) -> None:
        """Publish the running stack's `variables` for other commands."""
        self.write("running.json", json.dumps(dict(variables), indent=2))

    def read_published_variables(self) -> dict[str, str]:
        """Return the running stack's variables, or {} if no stack is running."""
        try:
            with (self.path / "run" / "stack.lock").open() as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return dict(json.loads((self.path / "running.json").read_text()))
        except FileNotFoundError:
            pass
        return {}
