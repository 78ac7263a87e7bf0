"""Backup and restore. A backup is a directory with a database dump and the generated keys."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from bookstore.runtime import roles
from bookstore.runtime.data_directory import KEYS, DataDirectory
from bookstore.runtime.errors import StackError
from bookstore.runtime.programs import get_program_path
from bookstore.runtime.stack import Stack

DUMP = "database.dump"
KEY_FILE = "keys.json"
# An event's id is its webhook's `sequence`, and a shop may ignore one lower than it has seen.
# Unix time exceeds the ids issued since the backup at any average rate below one a second.
ADVANCE_EVENT_SEQUENCE = """
    SELECT setval(name, greatest(nextval(name), extract(epoch FROM now())::bigint))
    FROM pg_get_serial_sequence('bookstore_shopevent', 'id') AS name
"""
NEXT_STEPS = """\
Restored into {data_dir}. Nothing done since the backup is in it. Next:

1. Start it without the site: bookstore up --no-web
2. Repeat the erasures made since the backup: bookstore erase_customer ADDRESS
   On the old database, `bookstore export_audit --tool erase_customer` lists them.
3. Export the orders from the shop now and import them, or send them through the API again.
   An export written before this restore confirms nothing. Then repeat any erasure that found
   no customer in step 2.
4. Restart with the site: bookstore up
   Deactivate again any staff account that was deactivated since the backup.
5. In admin, settle each of the Conflicts after checking in the shop whether its refund was paid.
6. Check the open reviews, the to-do list, the stuck webhooks and the unsent mail against the
   shop before acting on them: each may have been dealt with since the backup."""


def create_backup(directory: Path, owner_url: str, keys: Mapping[str, str]) -> None:
    """Write a consistent snapshot of the running database to `directory`."""
    try:
        directory.mkdir(mode=0o700, parents=True)
    except FileExistsError:
        raise StackError(f"{directory} exists already: name a new folder.") from None
    try:
        options = ["--format=custom", f"--exclude-schema={roles.RESTORE_LOCK_SCHEMA}"]
        _run_client("pg_dump", owner_url, *options, f"--file={directory / DUMP}")
        # Written last, so that a directory without it is recognisably incomplete.
        DataDirectory(directory).write(KEY_FILE, json.dumps(dict(keys), indent=2))
    except BaseException:
        shutil.rmtree(directory)
        raise


def read_keys(directory: Path) -> dict[str, str]:
    if not (directory / DUMP).is_file() or not (directory / KEY_FILE).is_file():
        raise StackError(f"{directory} is not a finished backup: it needs {DUMP} and {KEY_FILE}.")
    saved = json.loads((directory / KEY_FILE).read_text())
    return {key: saved[key] for key in KEYS if key in saved}


def restore_backup(directory: Path, owner_url: str, data_dir: DataDirectory) -> None:
    """Load a backup into an empty database atomically, and adopt its keys.

    The database stays locked until `finish_restore`.
    """
    keys = read_keys(directory)
    with psycopg.connect(owner_url, autocommit=True) as owner:
        if has_tables(owner) and roles.has_restore_lock(owner):
            raise StackError(
                "An interrupted restore has already loaded this database: "
                "finish it with `bookstore mark_restored`."
            )
        if has_tables(owner):
            raise StackError(
                "The database is not empty, and a restore never overwrites: "
                "use a new BOOKSTORE_HOME or a new database."
            )
        roles.acquire_restore_lock(owner)
    data_dir.replace_secrets(keys)
    _run_client(
        "pg_restore", owner_url, "--single-transaction", "--no-owner", str(directory / DUMP)
    )


def has_tables(connection: psycopg.Connection) -> bool:
    return bool(connection.execute("SELECT FROM pg_tables WHERE schemaname = 'public'").rowcount)


def _run_client(name: str, url: str, *arguments: str) -> None:
    # The password goes in the environment, since every user can read a command line.
    conninfo = conninfo_to_dict(url)
    password = str(conninfo.pop("password", ""))
    command = [get_program_path("postgresql", name), f"--dbname={make_conninfo('', **conninfo)}"]
    environment = os.environ | {"PGPASSWORD": password}
    result = subprocess.run([*command, *arguments], env=environment, capture_output=True, text=True)
    if result.returncode:
        raise StackError(result.stderr.strip())


def finish_restore(stack: Stack, report: Callable[[str], None]) -> None:
    """Lock, migrate, mark, unlock and verify a loaded database. Safe to repeat after a crash."""
    owner_url = stack.get_database_url(roles.OWNER)
    with psycopg.connect(owner_url, autocommit=True) as owner:
        if not has_tables(owner):
            raise StackError(
                "The database is empty: set DATABASE_URL or BOOKSTORE_HOME to the restored one, "
                "or load a backup with `bookstore restore`."
            )
        roles.acquire_restore_lock(owner)
    stack.migrate()
    with psycopg.connect(owner_url, autocommit=True) as owner:
        owner.execute(ADVANCE_EVENT_SEQUENCE)
        report(stack.mark_restored().strip())
        roles.release_restore_lock(owner)
    try:
        report(stack.run_management_command("verify_audit").strip())
    finally:
        # The database can serve from here on, even if its trail does not verify.
        report(NEXT_STEPS.format(data_dir=stack.data_dir.path))
