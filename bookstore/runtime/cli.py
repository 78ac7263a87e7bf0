"""The `bookstore` command: Django's command line, run in the environment of its stack."""

import os
import signal
import sys
from importlib import import_module
from pathlib import Path

import django
import psycopg
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line, get_commands, load_command_class
from django.db import OperationalError
from dotenv import dotenv_values

from bookstore.runtime import roles
from bookstore.runtime.data_directory import DataDirectory
from bookstore.runtime.environment import build_environment, load_configuration
from bookstore.runtime.errors import StackError

# These manage the services, and start faster because they do not load the apps.
STACK_COMMANDS = {
    *("up", "run_process", "set_up_roles", "fetch_model", "backup", "restore", "mark_restored")
}
OFFLINE_COMMANDS = {
    *("help", "--help", "-h", "version", "--version", "check", "diffsettings", "eval"),
    *("makemessages", "compilemessages", "makemigrations", "findstatic", "collectstatic"),
    *("spectacular", "startapp", "doctor"),
}
# The process whose role and environment a command uses, if not "command".
PROCESS_BY_COMMAND = {
    **dict.fromkeys(["migrate", "makemigrations", "sqlmigrate", "showmigrations"], "migrate"),
    "runserver": "web",
}


def main(env_file: Path = Path(".env")) -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "bookstore.project.settings")
    command = sys.argv[1] if len(sys.argv) > 1 else "help"
    try:
        for name, value in dotenv_values(env_file, interpolate=False, encoding="utf-8-sig").items():
            if value:
                os.environ.setdefault(name, value)
        if command == "test":
            raise StackError("The tests start services of their own: run them with `pytest`.")
        if command in STACK_COMMANDS:
            # An invalid setting is reported once here, not by every process that starts.
            import_module("bookstore.project.settings")
            load_command_class("bookstore", command).run_from_argv(sys.argv)
            return
        if command != "eval" and not {"--help", "-h"} & set(sys.argv):
            _load_stack_environment(command)
        execute_from_command_line(sys.argv)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader closed the pipe, as `| head` does. A normal exit would flush and fail again.
        os._exit(128 + signal.SIGPIPE)
    except (StackError, ImproperlyConfigured, PermissionError) as error:
        sys.exit(str(error))
    except (OperationalError, psycopg.OperationalError) as error:
        if "--traceback" in sys.argv:
            raise
        sys.exit(f"The database failed: {str(error).splitlines()[0]}")
    except KeyboardInterrupt:
        sys.exit(130)


def _load_stack_environment(command: str) -> None:
    """Add the database URL and service addresses that `command` needs to `os.environ`."""
    data_dir = DataDirectory.from_environment()
    try:
        variables = load_configuration(data_dir)
    except StackError:
        django.setup()
        # For a misspelt command, Django suggests the closest one.
        if command in OFFLINE_COMMANDS or command not in get_commands():
            return
        raise
    if command == "migrate" and "DATABASE_URL" in variables:
        roles.create_roles(variables["DATABASE_URL"], data_dir.secrets)
    process = PROCESS_BY_COMMAND.get(command, "command")
    for name, value in build_environment(process, variables, data_dir).items():
        if not os.environ.get(name) or name == "BOOKSTORE_HOME":
            os.environ[name] = value
    if command == "migrate":
        roles.require_unlocked(os.environ["BOOKSTORE_DATABASE_URL"])
    # `runserver` serves requests, so it must not have the administrative credentials.
    os.environ.pop("DATABASE_URL", None)
