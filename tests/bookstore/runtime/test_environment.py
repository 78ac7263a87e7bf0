import ast
import re
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import pytest
from psycopg.conninfo import conninfo_to_dict

from bookstore.runtime import roles
from bookstore.runtime.data_directory import DataDirectory
from bookstore.runtime.environment import (
    PROCESSES_BY_CREDENTIAL,
    PROJECT_ROOT,
    SHARED,
    build_environment,
    require_complete,
)
from bookstore.runtime.errors import StackError
from bookstore.runtime.processes import PROCESSES

AGENTS = ["agent", "agent-model"]
SECRETS = {
    "SECRET_KEY",
    "EMAIL_URL",
    "BOOKSTORE_AUDIT_KEY",
    "BOOKSTORE_METRICS_TOKEN",
    "BOOKSTORE_SHOP_API_KEY",
    "BOOKSTORE_SIGN_IN_SECRET",
    "BOOKSTORE_WEBHOOK_SECRET",
    "BOOKSTORE_WEBHOOK_URL",
}
ADMIN = {"DATABASE_URL": "postgresql://boss:admin-password@db:5433/shop?sslmode=require"}


@pytest.fixture
def data_dir(tmp_path):
    return DataDirectory(tmp_path)


def get_directly_read_variables():
    """Map each variable that the settings read without `shared` to its setting."""
    return {
        variable: re.match(r"\w*", source)[0]
        for file in PROJECT_ROOT.glob("bookstore/project/settings/*.py")
        for source in map(ast.unparse, ast.parse(file.read_text()).body)
        for variable in re.findall(r"\benv\b[.\w]*\('([A-Z_]+)'", source)
    }


def test_web_or_shop_worker_receives_every_variable_that_settings_read(data_dir):
    variables = dict.fromkeys([*get_directly_read_variables(), *SHARED], "given")
    assert {"EMAIL_URL", "BOOKSTORE_DAILY_LIMIT"} <= set(variables)
    missing = set(variables) - set(build_environment("web", variables, data_dir))
    assert missing <= set(PROCESSES_BY_CREDENTIAL)
    assert missing <= set(build_environment("shop", variables, data_dir))


def test_agent_code_reads_only_shared_variables():
    # Otherwise a worker would silently use a default where the web uses the operator's value.
    packages = ("agent", "llm", "nlu", "dialogue", "tools")
    files = [file for name in packages for file in PROJECT_ROOT.glob(f"assistant/{name}/**/*.py")]
    used = {name for file in files for name in re.findall(r"settings\.(\w+)", file.read_text())}
    used |= {"POLICY", "AUDIT_POLICY"}
    assert "MODEL_MODE" in used
    unshared = {name for name, setting in get_directly_read_variables().items() if setting in used}
    assert unshared <= {"BOOKSTORE_PROCESS"}


def test_agent_worker_settings_use_shared_values(data_dir):
    variables = {"BOOKSTORE_DAILY_ADDRESS_CHANGES": "7", "BOOKSTORE_TOOLS_OFF": "a,b"}
    script = "from bookstore.project.settings import *; print(POLICY.label, TOOLS_OFF)"
    environment = build_environment("agent", ADMIN | variables, data_dir)
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.endswith("addresses=7 ['a', 'b']\n")


def test_shared_variables_include_no_secret():
    assert not [name for name in SHARED if re.search("KEY|SECRET|PASS|TOKEN$", name)]


@pytest.mark.parametrize("name", AGENTS)
def test_agent_environment_has_only_its_two_database_secrets(name, data_dir):
    variables = dict.fromkeys([*SECRETS, "BOOKSTORE_FUTURE_SECRET"], "secret-value") | ADMIN
    assert (
        build_environment("web", variables, data_dir)["BOOKSTORE_FUTURE_SECRET"] == "secret-value"
    )
    environment = build_environment(name, variables | {"BOOKSTORE_DAILY_LIMIT": "7"}, data_dir)
    assert environment["BOOKSTORE_DAILY_LIMIT"] == "7"
    assert "secret-value" not in str(environment)
    held = {secret for secret, value in data_dir.secrets.items() if value in str(environment)}
    assert held == {"assistant_reader", "assistant_writer"}


@pytest.mark.parametrize("name", PROCESSES)
def test_environment_excludes_admin_url_and_unlisted_variables(name, data_dir):
    environment = build_environment(
        name, ADMIN | {"AWS_SECRET_ACCESS_KEY": "secret-value"}, data_dir
    )
    assert "admin-password" not in str(environment)
    assert "secret-value" not in str(environment)
    is_owner = urlsplit(environment["BOOKSTORE_DATABASE_URL"]).username == roles.OWNER
    assert is_owner == (name == "migrate")


def test_explicit_key_overrides_generated_key(data_dir):
    environment = build_environment("web", ADMIN | {"SECRET_KEY": "mine"}, data_dir)
    assert environment["SECRET_KEY"] == "mine"
    assert (
        environment["BOOKSTORE_AUDIT_KEY"]
        == DataDirectory(data_dir.path).secrets["BOOKSTORE_AUDIT_KEY"]
    )
    assert (data_dir.path / "secrets.json").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("admin_url", "address"),
    [
        ("postgres://a:p%40ss@[::1]:6/shop", {"host": "::1", "port": "6", "dbname": "shop"}),
        ("postgres:///shop?host=/run/pg&user=a", {"host": "/run/pg", "dbname": "shop"}),
        ("postgres://db?password=p", {"host": "db", "dbname": "bookstore"}),
    ],
)
def test_build_login_url_drops_admin_credentials(admin_url, address):
    login = conninfo_to_dict(roles.build_login_url(admin_url, "someone", "a/b"))
    assert login == {"user": "someone", "password": "a/b", **address}


def test_require_complete_rejects_web_role_for_agent(data_dir):
    variables = ADMIN | {"REDIS_URL": "redis://cache"}
    environment = build_environment("agent", variables, data_dir)
    require_complete("agent", environment)
    web_url = build_environment("web", variables, data_dir)["BOOKSTORE_DATABASE_URL"]
    with pytest.raises(StackError, match="must log in as assistant_writer"):
        require_complete("agent", environment | {"BOOKSTORE_DATABASE_URL": web_url})


def test_web_imports_no_module_from_the_working_directory(db, running, tmp_path, monkeypatch):
    (tmp_path / "segno.py").write_text("raise ImportError('segno was shadowed')")
    monkeypatch.chdir(tmp_path)
    with running("web") as stack:
        assert httpx.get(f"{stack.url}/widget.js", timeout=60).status_code == 200
