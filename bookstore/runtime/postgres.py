"""The managed PostgreSQL server: on loopback, with password authentication."""

import os
import pwd
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg

from bookstore.runtime.data_directory import DataDirectory
from bookstore.runtime.errors import StackError
from bookstore.runtime.programs import get_program_path
from bookstore.runtime.supervisor import LaunchSpec

SETTINGS = {
    "listen_addresses": "127.0.0.1",
    # A socket path is limited to about 100 bytes, and BOOKSTORE_HOME may be longer.
    "unix_socket_directories": "",
    # System V and POSIX segments would outlive a killed server; files in PGDATA are
    # cleared at the next start.
    "dynamic_shared_memory_type": "mmap",
    "shared_buffers": "256MB",
    "max_wal_size": "2GB",
    "random_page_cost": "1.1",
    # Every query here is short, and compiling one takes longer than running it.
    "jit": "off",
    "timezone": "UTC",
    # A failed statement may contain a customer's input.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
}
# These risk data only if the machine goes down, not if the server is killed.
NON_DURABLE_SETTINGS = {"fsync": "off", "full_page_writes": "off"}


@contextmanager
def prepare_server(data_dir: DataDirectory, port: int, *, durable: bool) -> Iterator[LaunchSpec]:
    """Yield the server's launch spec. PGDATA is initialised on first use."""
    pgdata = data_dir.path / "postgres"
    if not pgdata.exists():
        _initialise_cluster(data_dir, pgdata, durable=durable)
    # We hold the stack lock, so this file is stale, even if its pid has been reused.
    (pgdata / "postmaster.pid").unlink(missing_ok=True)
    settings = SETTINGS | {"port": str(port)} | ({} if durable else NON_DURABLE_SETTINGS)
    with _open_as_owner(pgdata) as (path, options):
        command = [get_program_path("postgresql", "postgres"), "-D", path]
        command += [f"--{name}={value}" for name, value in settings.items()]
        yield LaunchSpec(command, {"LC_ALL": "C"}, signal.SIGINT, options)


def is_ready(url: str) -> bool:
    try:
        psycopg.connect(url, dbname="postgres", connect_timeout=5).close()
    except psycopg.OperationalError:
        return False
    return True


def _initialise_cluster(data_dir: DataDirectory, pgdata: Path, *, durable: bool) -> None:
    # Created under a temporary name, so that an interruption leaves no partial cluster.
    shutil.rmtree(data_dir.path / "postgres.new", ignore_errors=True)
    staging = data_dir.ensure_directory("postgres.new")
    password = staging / "password"
    password.write_text(data_dir.secrets["superuser"])
    password.chmod(0o644)
    with _open_as_owner(staging) as (path, options):
        command = [get_program_path("postgresql", "initdb")]
        command += ["--username=postgres", "--auth=scram-sha-256"]
        command += ["--encoding=UTF8", "--locale=C", "--locale-provider=builtin"]
        command += ["--builtin-locale=C.UTF-8", "--data-checksums" if durable else "--no-sync"]
        command += [f"--pwfile={path}/password", f"--pgdata={path}/data"]
        result = subprocess.run(command, env={}, capture_output=True, text=True, **options)
    if result.returncode:
        raise StackError(f"PostgreSQL could not create its data directory: {result.stderr.strip()}")
    (staging / "data").rename(pgdata)
    shutil.rmtree(staging)


@contextmanager
def _open_as_owner(directory: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the path through which PostgreSQL reaches `directory`, and its Popen options.

    PostgreSQL refuses to run as root, and another user may be unable to traverse the parent
    directories. So root passes an open descriptor, and no directory's mode is relaxed.
    """
    if os.geteuid() != 0:
        yield str(directory), {}
        return
    if directory.stat().st_uid == 0:
        nobody = pwd.getpwnam("nobody")
        for path in (directory, *directory.rglob("*")):
            os.chown(path, nobody.pw_uid, nobody.pw_gid, follow_symlinks=False)
    owner = directory.stat()
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    user = {"user": owner.st_uid, "group": owner.st_gid, "extra_groups": []}
    try:
        yield f"/proc/self/fd/{descriptor}", user | {"pass_fds": [descriptor], "cwd": "/"}
    finally:
        os.close(descriptor)
