"""The four database roles and the restore lock. Table privileges are in project/grants.sql."""

from collections.abc import Mapping
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

import psycopg
from psycopg.sql import SQL, Identifier, Literal

from bookstore.runtime.errors import StackError

OWNER = "bookstore_owner"
APP = "bookstore_app"
READER = "assistant_reader"
WRITER = "assistant_writer"
SERVING_ROLES = (APP, READER, WRITER)
ROLES = (OWNER, *SERVING_ROLES)
# While this empty schema exists, SERVING_ROLES may not connect to a restored database. The lock is
# stored in the database, so it survives a crash and applies to every machine.
RESTORE_LOCK_SCHEMA = "unfinished_restore"


def get_database_name(admin_url: str) -> str:
    return unquote(urlsplit(admin_url).path.lstrip("/")) or "bookstore"


def build_login_url(admin_url: str, role: str, password: str) -> str:
    """Return `admin_url` with its credentials replaced by `role` and `password`."""
    parts = urlsplit(admin_url)
    query = [pair for pair in parse_qsl(parts.query) if pair[0] not in ("user", "password")]
    return parts._replace(
        netloc=f"{role}:{quote(password, safe='')}@{parts.netloc.rpartition('@')[2]}",
        path="/" + quote(get_database_name(admin_url)),
        query=urlencode(query, quote_via=quote),
    ).geturl()


def create_roles(admin_url: str, passwords: Mapping[str, str]) -> None:
    """Create the roles and the database where they are missing. Safe to repeat."""
    name = get_database_name(admin_url)
    try:
        with _connect_as_admin(admin_url) as admin:
            for role in ROLES:
                _set_up_role(admin, role, passwords[role])
            database, owner = Identifier(name), Identifier(OWNER)
            # An admin that is not a superuser, as on a hosted server, needs this to set the owner.
            admin.execute(SQL("GRANT {} TO CURRENT_USER").format(owner))
            if not admin.execute("SELECT FROM pg_database WHERE datname = %s", [name]).rowcount:
                admin.execute(SQL("CREATE DATABASE {}").format(database))
            allowed = SQL(", ").join(map(Identifier, [OWNER] if has_restore_lock(admin) else ROLES))
            admin.execute(SQL("ALTER DATABASE {} OWNER TO {}").format(database, owner))
            admin.execute(SQL("REVOKE ALL ON DATABASE {} FROM PUBLIC").format(database))
            admin.execute(SQL("GRANT CONNECT ON DATABASE {} TO {}").format(database, allowed))
            admin.execute(SQL("GRANT TEMP ON DATABASE {} TO {}").format(database, Identifier(APP)))
    except psycopg.Error as error:
        reason = str(error).splitlines()[0]
        raise StackError(f"Could not set up the roles through DATABASE_URL: {reason}") from error


def has_restore_lock(connection: psycopg.Connection) -> bool:
    query = "SELECT FROM pg_namespace WHERE nspname = %s"
    return bool(connection.execute(query, [RESTORE_LOCK_SCHEMA]).rowcount)


def _connect_as_admin(admin_url: str) -> psycopg.Connection:
    name = get_database_name(admin_url)
    try:
        return psycopg.connect(admin_url, dbname=name, autocommit=True, connect_timeout=10)
    except psycopg.OperationalError:
        # The database may not exist yet.
        return psycopg.connect(admin_url, dbname="postgres", autocommit=True, connect_timeout=10)


def _set_up_role(admin: psycopg.Connection, role: str, password: str) -> None:
    row = admin.execute(
        "SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE rolname = %s", [role]
    ).fetchone()
    if row and row[0]:
        raise StackError(f"The role {role} can bypass row-level security: take that right away.")
    # Hashed here, so that the password stays out of the server's log.
    hashed = admin.pgconn.encrypt_password(password.encode(), role.encode(), b"scram-sha-256")
    arguments = SQL("ALTER" if row else "CREATE"), Identifier(role), Literal(hashed.decode())
    admin.execute(SQL("{} ROLE {} LOGIN PASSWORD {}").format(*arguments))


def acquire_restore_lock(owner: psycopg.Connection) -> None:
    """Commit the lock, or raise if a serving role is connected. `owner` is in autocommit mode."""
    _require_no_sessions(owner)
    with owner.transaction():
        owner.execute(f"CREATE SCHEMA IF NOT EXISTS {RESTORE_LOCK_SCHEMA}")
        _change_access(owner, "REVOKE CONNECT ON DATABASE {} FROM {}")
    # REVOKE does not end a session that began just before it.
    _require_no_sessions(owner)


def release_restore_lock(owner: psycopg.Connection) -> None:
    with owner.transaction():
        owner.execute(f"DROP SCHEMA {RESTORE_LOCK_SCHEMA}")
        _change_access(owner, "GRANT CONNECT ON DATABASE {} TO {}")


def require_unlocked(owner_url: str) -> None:
    with psycopg.connect(owner_url, connect_timeout=10) as owner:
        if has_restore_lock(owner):
            raise StackError(
                "A restore into this database has not finished: run `bookstore restore` again "
                "or, if that finds the data already loaded, `bookstore mark_restored`."
            )


def _change_access(owner: psycopg.Connection, statement: str) -> None:
    roles = SQL(", ").join(map(Identifier, SERVING_ROLES))
    owner.execute(SQL(statement).format(Identifier(owner.info.dbname), roles))


def _require_no_sessions(owner: psycopg.Connection) -> None:
    sessions = owner.execute(
        "SELECT FROM pg_stat_activity WHERE datname = current_database() AND usename = ANY(%s)",
        [list(SERVING_ROLES)],
    )
    if sessions.rowcount:
        raise StackError(
            f"The application has {sessions.rowcount} open connection(s) to this database: "
            "stop the web and every worker, then run this again."
        )
