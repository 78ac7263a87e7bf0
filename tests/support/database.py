"""pytest-django's database fixtures, replaced: its rollback hides rows from a second login."""

from contextlib import ExitStack, contextmanager

import psycopg
import pytest
from psycopg import sql

PRESERVED_TABLES = {
    *("django_migrations", "django_content_type"),
    *("auth_permission", "auth_group", "auth_group_permissions"),
}


@pytest.fixture(scope="session")
def stack(pytestconfig):
    """The session's PostgreSQL and Valkey. `running` adds real processes."""
    return pytestconfig.stack


@pytest.fixture(scope="session")
def django_db_setup(django_db_blocker):
    django_db_blocker.unblock()


@pytest.fixture(scope="session")
def superuser_sql(stack):
    """A connection that skips grants and triggers, for resetting and for tampering."""
    with psycopg.connect(stack.get_database_url("superuser"), autocommit=True) as connection:
        connection.execute("SET session_replication_role = replica")
        yield connection


@pytest.fixture(scope="session")
def wipe(superuser_sql):
    from bookstore.core.cache import get_redis

    names = superuser_sql.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    # On tables this small, DELETE is much faster than TRUNCATE.
    delete = sql.SQL(";").join(
        sql.SQL("DELETE FROM {}").format(sql.Identifier(name))
        for (name,) in names.fetchall()
        if name not in PRESERVED_TABLES
    )

    def delete_rows():
        superuser_sql.execute(delete)
        get_redis().flushdb()

    return delete_rows


@pytest.fixture
def db(django_db_setup, wipe, settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    wipe()


@pytest.fixture
def login(stack, db):
    """`login(role, token)` returns a raw connection under that role."""
    with ExitStack() as connections:

        def connect(role, token=None):
            connection = psycopg.connect(stack.get_database_url(role), autocommit=True)
            connections.enter_context(connection)
            if token is not None:
                connection.execute("SELECT set_config('bookstore.token', %s, false)", [token])
            return connection

        yield connect


@pytest.fixture(scope="session")
def running(stack):
    """`with running("web", "agent"):` runs real processes against the session's database."""

    @contextmanager
    def run_processes(*names, env=None):
        with ExitStack() as processes:
            for name in names:
                processes.callback(stack.stop, name)
                stack.start(name, env or {})
            yield stack

    return run_processes
