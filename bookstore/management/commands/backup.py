from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from bookstore.runtime import backups
from bookstore.runtime.command import StackCommand
from bookstore.runtime.data_directory import KEYS, DataDirectory
from bookstore.runtime.environment import build_environment, load_configuration


class Command(StackCommand):
    help = "Copy the running database and its generated keys into a new folder."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("directory", metavar="folder", type=Path)

    def handle(self, *, directory: Path, **options: Any) -> None:
        data_dir = DataDirectory.from_environment()
        variables = load_configuration(data_dir)
        environment = build_environment("migrate", variables, data_dir)
        # A key that the operator stores elsewhere is safer apart from the trail that it seals.
        generated = {k: environment[k] for k in KEYS if k in environment and k not in variables}
        backups.create_backup(directory, environment["BOOKSTORE_DATABASE_URL"], generated)
        self.write_line(f"Backed up to {directory}. It holds customers' data: keep it private.")
        if "BOOKSTORE_AUDIT_KEY" not in generated:
            self.write_line("It does not hold BOOKSTORE_AUDIT_KEY, which a restore will need.")
