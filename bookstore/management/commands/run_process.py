import os
import subprocess
from argparse import ArgumentParser
from typing import Any

from bookstore.runtime.command import StackCommand, add_address_arguments, require_free_port
from bookstore.runtime.data_directory import DataDirectory
from bookstore.runtime.environment import build_environment, load_configuration, require_complete
from bookstore.runtime.errors import StackError
from bookstore.runtime.processes import MANAGE, WORKERS, build_command


class Command(StackCommand):
    help = "Become one process of the application, with only the variables that it may have."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", choices=["web", *WORKERS])
        add_address_arguments(parser)

    def handle(self, *, name: str, host: str, port: int, **options: Any) -> None:
        data_dir = DataDirectory.from_environment()
        environment = build_environment(name, load_configuration(data_dir), data_dir)
        require_complete(name, environment)
        if name == "web":
            require_free_port(host, port)
            _record_policy(environment)
        command = build_command(name, data_dir, (host, port), environment)
        os.execve(command[0], command, environment)


def _record_policy(environment: dict[str, str]) -> None:
    """The web applies the policy, so it must not start before the policy is audited."""
    environment = environment | {"BOOKSTORE_PROCESS": "command"}
    result = subprocess.run([*MANAGE, "record_policy"], env=environment, capture_output=True)
    if result.returncode:
        raise StackError("The database is not ready: `bookstore migrate` will say why, or mend it.")
