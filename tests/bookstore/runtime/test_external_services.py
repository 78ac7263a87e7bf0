"""External PostgreSQL and Redis servers, and restoring a backup on another machine."""

import psycopg
import pytest
from dotenv import dotenv_values

from bookstore.runtime import backups
from bookstore.runtime.data_directory import DataDirectory
from bookstore.runtime.roles import OWNER, SERVING_ROLES
from bookstore.runtime.stack import is_healthy, run_stack, run_temporary_stack
from tests.bookstore.runtime.operator import Operator, wait_until

SEAL = "from audit.sealing import seal_new_entries; seal_new_entries()"


@pytest.fixture(scope="module")
def operator(tmp_path_factory):
    with run_temporary_stack(migrate=False) as services:
        operator = Operator(
            tmp_path_factory.mktemp("own"),
            DATABASE_URL=services.get_database_url("superuser"),
            REDIS_URL=services.variables["REDIS_URL"],
        )
        operator.succeed("set_up_roles")
        assert "not ready" in operator.refused("run_process", "web", "--port", operator.port)
        operator.succeed("migrate")
        operator.succeed("seed_demo")
        yield operator


def dump_database(url):
    """Return every row of the application's tables, and every privilege on them."""
    with psycopg.connect(url) as database:
        tables = database.execute(
            "SELECT tablename FROM pg_tables WHERE tablename ~ '^(audit|bookstore|assistant)_'"
        ).fetchall()
        # A restore marks the orders and verifies the trail, and audits both.
        rows = (
            "SELECT (to_jsonb(t) - 'restored_at')::text FROM {} t"
            " WHERE t::text !~ 'verify_audit|mark_restored'"
        )
        queries = [rows.format(name) for (name,) in tables] + [
            "SELECT p::text FROM pg_policies p",
            "SELECT tgname FROM pg_trigger WHERE NOT tgisinternal",
            "SELECT g::text FROM information_schema.column_privileges g"
            " WHERE table_schema = 'public'",
        ]
        return {query: sorted(database.execute(query)) for query in queries}


def count_unmarked_orders(url):
    with psycopg.connect(url) as database:
        return database.execute("SELECT FROM bookstore_order WHERE restored_at IS NULL").rowcount


def test_run_process_needs_only_its_own_env_file(operator, tmp_path):
    credentials = dotenv_values(operator.home / "app.env")
    assert set(dotenv_values(operator.home / "agent.env")) == {
        "BOOKSTORE_DATABASE_URL",
        "BOOKSTORE_READER_URL",
    }
    other_operator = Operator(tmp_path, REDIS_URL=operator.variables["REDIS_URL"], **credentials)
    assert "BOOKSTORE_READER_URL" in other_operator.refused("run_process", "agent")
    worker = Operator(
        tmp_path / "worker",
        REDIS_URL=operator.variables["REDIS_URL"],
        **dotenv_values(operator.home / "agent.env"),
    )
    assert "SECRET_KEY" in worker.refused("run_process", "web")
    with (
        other_operator.running("run_process", "web", "--port", other_operator.port),
        worker.running("run_process", "agent"),
    ):
        wait_until(lambda: is_healthy(other_operator.url), seconds=300)
    assert "set_policy" in other_operator.succeed("export_audit")


def test_restore_preserves_rows_privileges_and_audit_chain(operator, tmp_path):
    backup = tmp_path / "backup"
    operator.succeed("shell", "-c", SEAL)
    operator.succeed("backup", backup)
    assert "exists already" in operator.refused("backup", backup)
    before = dump_database(operator.variables["DATABASE_URL"])
    assert any(rows for query, rows in before.items() if "audit_seal" in query)

    other_operator = Operator(tmp_path / "new machine")
    assert "not a finished backup" in other_operator.refused("restore", tmp_path)
    other_operator.succeed("restore", backup)
    assert "never overwrites" in other_operator.refused("restore", backup)
    with run_stack(DataDirectory(other_operator.home), other_operator.variables) as restored:
        assert dump_database(restored.get_database_url("superuser")) == before
        assert count_unmarked_orders(restored.get_database_url("bookstore_app")) == 0
        restored.run_management_command("verify_audit")


def test_interrupted_restore_stays_locked_until_marked(operator, tmp_path):
    backup = tmp_path / "backup"
    operator.succeed("backup", backup)
    target = Operator(tmp_path / "target")
    assert "is empty" in target.refused("mark_restored")
    with run_stack(DataDirectory(target.home), target.variables) as stack:
        # The state of a `restore` that is killed after loading the dump.
        backups.restore_backup(backup, stack.get_database_url(OWNER), stack.data_dir)

    assert "has not finished" in target.refused("up", "--port", target.port)
    assert "mark_restored" in target.refused("restore", backup)
    with run_stack(DataDirectory(target.home), target.variables) as stack:
        stack.publish_variables()
        assert "has not finished" in target.refused("migrate")
        for role in SERVING_ROLES:
            with pytest.raises(psycopg.OperationalError, match="permission denied for database"):
                psycopg.connect(stack.get_database_url(role))

    assert "The trail is whole." in target.succeed("mark_restored")
    with run_stack(DataDirectory(target.home), target.variables) as stack:
        assert count_unmarked_orders(stack.get_database_url("bookstore_app")) == 0


def test_mark_restored_requires_no_open_sessions(operator):
    app_url = dotenv_values(operator.home / "app.env")["BOOKSTORE_DATABASE_URL"]
    with psycopg.connect(app_url):
        assert "stop the web and every worker" in operator.refused("mark_restored")
    assert count_unmarked_orders(app_url) > 0
    assert "erase_customer" in operator.succeed("mark_restored")
    assert count_unmarked_orders(app_url) == 0
