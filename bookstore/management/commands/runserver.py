from typing import Any

import uvicorn
from django.core.management.commands import runserver
from django.db import connections
from django.utils import autoreload

from bookstore.runtime.processes import APPLICATION


class Command(runserver.Command):
    help = "Serve the site for development. Unlike Django's own, this can stream the chat and MCP."
    addr: str
    port: str

    def inner_run(self, *args: Any, **options: Any) -> None:
        autoreload.raise_last_exception()
        if not options["skip_checks"]:
            self.check(display_num_errors=True)
        self.check_migrations()
        connections.close_all()
        self.on_bind(int(self.port))
        uvicorn.run(APPLICATION, host=self.addr, port=int(self.port), lifespan="off")
