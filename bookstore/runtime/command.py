"""The base class and arguments of the commands that manage the stack."""

import argparse
import errno
import socket

from django.core.management import BaseCommand

from bookstore.runtime.errors import StackError


class StackCommand(BaseCommand):
    """Runs without `django.setup()`, and so without system checks."""

    requires_system_checks = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath"),
        *("--traceback", "--no-color", "--force-color"),
    }

    def write_line(self, message: str) -> None:
        self.stdout.write(message)
        self.stdout.flush()


def add_address_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="listen here (default: %(default)s)")
    parser.add_argument("--port", type=parse_port, default=8000, help="(default: %(default)s)")


def parse_port(text: str) -> int:
    if not 0 < int(text) < 65536:
        raise ValueError(text)
    return int(text)


def require_free_port(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StackError(f"Port {port} is taken: choose another with --port.") from error
        raise StackError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
