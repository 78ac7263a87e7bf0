import os
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from bookstore.runtime import backups
from bookstore.runtime.command import StackCommand
from bookstore.runtime.data_directory import DataDirectory
from bookstore.runtime.errors import StackError
from bookstore.runtime.roles import OWNER
from bookstore.runtime.stack import run_stack


class Command(StackCommand):
    help = "Restore a backup into a new home, or into the empty database at DATABASE_URL."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("directory", metavar="folder", type=Path)

    def handle(self, *, directory: Path, **options: Any) -> None:
        if "BOOKSTORE_AUDIT_KEY" not in backups.read_keys(directory) | dict(os.environ):
            raise StackError("This backup holds no BOOKSTORE_AUDIT_KEY: set it as it was.")
        data_dir = DataDirectory.from_environment()
        with run_stack(data_dir, os.environ) as stack:
            backups.restore_backup(directory, stack.get_database_url(OWNER), data_dir)
            backups.finish_restore(stack, self.write_line)
