"""The application's processes, each with its command line and database role."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from bookstore.runtime.data_directory import DataDirectory
from bookstore.runtime.roles import APP, OWNER, WRITER

PROJECT_ROOT = Path(__file__).resolve().parents[2]
# -P stops modules in the working directory from shadowing the application.
PYTHON = (sys.executable, "-P", "-m")
CELERY = (*PYTHON, "celery", "--app=bookstore.project.celery")
MANAGE = (*PYTHON, "django")
PREPARE = (*PYTHON, "bookstore.runtime.prepare")
APPLICATION = "bookstore.project.asgi:application"


@dataclass(frozen=True)
class Process:
    command: tuple[str, ...]
    role: str

    @property
    def is_agent(self) -> bool:
        """Agent workers also get the reader role's URL, and no other secret."""
        return self.role == WRITER


def _build_worker_command(queue: str, concurrency: int) -> tuple[str, ...]:
    return (
        *CELERY,
        "worker",
        f"--queues={queue}",
        f"--concurrency={concurrency}",
        "--pool=prefork",  # the only pool that enforces time limits
        "--loglevel=WARNING",
        "--without-gossip",
        "--without-mingle",
        "--without-heartbeat",
    )


WEB = (
    *PYTHON,
    "uvicorn",
    APPLICATION,
    f"--app-dir={PROJECT_ROOT}",  # the default is the working directory, which defeats -P
    "--lifespan=off",
    "--timeout-graceful-shutdown=2",  # event streams never end by themselves
    "--no-server-header",
    "--no-access-log",  # URLs contain sign-in tokens
)

PROCESSES = {
    "web": Process(WEB, APP),
    "agent": Process(_build_worker_command("quick", concurrency=2), WRITER),
    "agent-model": Process(_build_worker_command("model", concurrency=1), WRITER),
    # An import, a verification, a slow mail server and a slow webhook can each hold a slot for
    # minutes. One must be left for the sweeps and for sealing.
    "shop": Process(_build_worker_command("shop", concurrency=5), APP),
    "beat": Process((*CELERY, "beat", "--loglevel=WARNING"), APP),
    # These two run one management command and end.
    "command": Process(MANAGE, APP),
    "migrate": Process(MANAGE, OWNER),
}
WORKERS = ("agent", "agent-model", "shop", "beat")
# With this variable, `shop` forks beat, which then shares its memory. Only `up` sets it.
EMBED_BEAT = "EMBED_BEAT"


def build_command(
    name: str, data_dir: DataDirectory, address: tuple[str, int], environment: Mapping[str, str]
) -> list[str]:
    """Return the command line of the process `name`. `agent.2` is a second `agent`."""
    kind = name.partition(".")[0]
    schedule = f"--schedule={data_dir.ensure_directory('run') / 'beat-schedule'}"
    if kind == "web":
        workers = environment.get("BOOKSTORE_WEB_WORKERS", "1")
        options = [f"--host={address[0]}", f"--port={address[1]}", f"--workers={workers}"]
    elif kind == "beat":
        options = [schedule]
    else:
        options = [f"--hostname={name}-{os.getpid()}@%h"]
        if EMBED_BEAT in environment:
            options += ["--beat", schedule]
    return [*PROCESSES[kind].command, *options]
