import os
from typing import Any

from bookstore.runtime import roles
from bookstore.runtime.command import StackCommand
from bookstore.runtime.data_directory import KEYS, DataDirectory
from bookstore.runtime.environment import DATABASE_URLS, build_environment, filter_variables
from bookstore.runtime.errors import StackError

# For each file: the process whose credentials it contains, and the processes that need it.
FILES = {
    "owner.env": ("migrate", "migrate and backup"),
    "app.env": ("web", "web, shop, beat and other commands"),
    "agent.env": ("agent", "agent and agent-model"),
}


class Command(StackCommand):
    help = "Create the database roles through DATABASE_URL, and write out each process's logins."

    def handle(self, **options: Any) -> None:
        admin_url = os.environ.get("DATABASE_URL")
        if not admin_url:
            raise StackError("Set DATABASE_URL to a PostgreSQL login that may create roles.")
        data_dir = DataDirectory.from_environment()
        roles.create_roles(admin_url, data_dir.secrets)
        self.write_line("The roles are set up. Give each process its own file and no other:")
        for name, (process, consumers) in FILES.items():
            environment = build_environment(process, os.environ, data_dir)
            variables = filter_variables(environment, *DATABASE_URLS, *KEYS)
            file = data_dir.write(name, "".join(f"{k}='{v}'\n" for k, v in variables.items()))
            self.write_line(f"  {file}: {consumers}")
