import subprocess
import sys
from pathlib import Path

import psutil
import psycopg
import pytest
import redis

from bookstore.runtime import roles, supervisor
from bookstore.runtime.data_directory import DataDirectory
from bookstore.runtime.environment import PROJECT_ROOT
from bookstore.runtime.errors import StackError
from bookstore.runtime.stack import run_temporary_stack
from tests.bookstore.runtime.operator import filter_alive, wait_until


@pytest.fixture(scope="module")
def services():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DATABASE_URL", "postgresql://the-real-one")
        patch.setenv("EMAIL_URL", "smtp://the-real-one")
        with run_temporary_stack(migrate=False) as stack:
            yield stack


def test_temporary_stack_ignores_configured_services(services):
    assert "the-real-one" not in str(services.variables)


def test_services_listen_on_loopback_and_require_password(services):
    for process in services.processes.values():
        sockets = psutil.Process(process.pid).net_connections()
        assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    with pytest.raises(psycopg.OperationalError, match="password"):
        psycopg.connect(services.get_database_url("superuser"), password="wrong")
    address = services.variables["REDIS_URL"].rpartition("@")[2]
    with pytest.raises(redis.AuthenticationError):
        redis.Redis.from_url(f"redis://{address}").ping()


def test_create_roles_works_without_superuser(services):
    with psycopg.connect(services.get_database_url("superuser"), autocommit=True) as superuser:
        superuser.execute("DROP DATABASE IF EXISTS hosted")
        superuser.execute("REASSIGN OWNED BY bookstore_owner TO postgres")
        superuser.execute(f"DROP OWNED BY {', '.join(roles.ROLES)}")
        superuser.execute(f"DROP ROLE {', '.join(roles.ROLES)}")
        superuser.execute("CREATE ROLE hosted LOGIN CREATEROLE CREATEDB PASSWORD 'pw'")
    server = services.get_database_url("superuser").removesuffix("bookstore") + "hosted"
    admin_url = roles.build_login_url(server, "hosted", "pw")
    for _ in range(2):
        roles.create_roles(admin_url, dict.fromkeys(roles.ROLES, "pw"))
    with psycopg.connect(roles.build_login_url(server, roles.OWNER, "pw")) as owner:
        owner.execute("CREATE TABLE made ()")
    with (
        psycopg.connect(roles.build_login_url(server, roles.WRITER, "pw")) as writer,
        pytest.raises(psycopg.errors.InsufficientPrivilege),
    ):
        writer.execute("CREATE TEMPORARY TABLE made ()")


def test_create_roles_rejects_bypassrls_role(services):
    with psycopg.connect(services.get_database_url("superuser"), autocommit=True) as superuser:
        superuser.execute("ALTER ROLE assistant_reader BYPASSRLS")
        with pytest.raises(StackError, match="assistant_reader can bypass"):
            roles.create_roles(services.get_database_url("superuser"), services.data_dir.secrets)
        superuser.execute("ALTER ROLE assistant_reader NOBYPASSRLS")


def test_killed_parent_leaves_no_process_or_directory():
    script = (
        "from bookstore.runtime.stack import run_temporary_stack\n"
        "with run_temporary_stack(migrate=False) as stack: input(f'{stack.data_dir.path}\\n')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-uc", script], cwd=PROJECT_ROOT, **pipes) as run:
        data_dir = Path(run.stdout.readline().strip())
        started = psutil.Process(run.pid).children(recursive=True)
        assert {"postgres", "valkey-server"} <= {
            process.name() for process in filter_alive(started)
        }
        run.kill()
    wait_until(lambda: not filter_alive(started) and not data_dir.exists())


def test_kill_orphans_ignores_reused_pid(tmp_path):
    data_dir = DataDirectory(tmp_path)
    orphan, unrelated = (psutil.Popen(["sleep", "60"], start_new_session=True) for _ in range(2))
    (data_dir.ensure_directory("run") / "web.pid").write_text(
        f"{orphan.pid} {orphan.create_time()}"
    )
    (data_dir.ensure_directory("run") / "shop.pid").write_text(
        f"{unrelated.pid} {unrelated.create_time() - 60}"
    )
    supervisor.kill_orphans(data_dir)
    assert filter_alive([orphan, unrelated]) == [unrelated]
    unrelated.kill()


def test_start_failure_includes_log_tail(tmp_path):
    spec = supervisor.LaunchSpec(["/bin/sh", "-c", "echo bad setting; exit 1"], {})
    process = supervisor.SupervisedProcess("web", spec, DataDirectory(tmp_path), print)
    with pytest.raises(StackError, match=r"(?s)web did not start.*bad setting"):
        process.wait_until(lambda: False)
    process.stop()
