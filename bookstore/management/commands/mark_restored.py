import os
from typing import Any

from bookstore.runtime.backups import finish_restore
from bookstore.runtime.command import StackCommand
from bookstore.runtime.data_directory import DataDirectory
from bookstore.runtime.stack import run_stack


class Command(StackCommand):
    help = (
        "Send every order to review and hold unpaid refunds, as `restore` does, in a database or "
        "home that was restored by other means. Also finishes an interrupted `restore`."
    )

    def handle(self, **options: Any) -> None:
        with run_stack(DataDirectory.from_environment(), os.environ) as stack:
            finish_restore(stack, self.write_line)
