"""Starts the processes of an evaluation run, and runs its cases one at a time."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from pydantic import BaseModel
from redis import Redis
from tqdm import tqdm

from assistant.evaluation.case_file import Case
from assistant.evaluation.scoring import CaseResult, CaseScore
from assistant.help import encoder
from assistant.nlu import loading
from bookstore.runtime.environment import filter_variables
from bookstore.runtime.errors import StackError
from bookstore.runtime.hosted_models import API_KEY_VARIABLES
from bookstore.runtime.model_names import get_provider_name
from bookstore.runtime.processes import MANAGE
from bookstore.runtime.stack import Stack, run_temporary_stack

# The variables that affect the assistant's decisions. None gives access to a shop's data.
INHERITED_VARIABLES = (
    *("OLLAMA_*", "BOOKSTORE_MODEL_THREADS", "BOOKSTORE_MODEL_BASE_URL", "BOOKSTORE_TOOL_CHOICE"),
    *API_KEY_VARIABLES,
)


@dataclass(frozen=True)
class RunConfig:
    # With None, the first tier answers every message.
    model: str | None
    mode: str = "schema"
    router: bool = True
    without: tuple[str, ...] = ()

    @property
    def variables(self) -> dict[str, str]:
        return {
            "BOOKSTORE_MODEL_MODE": self.mode,
            "BOOKSTORE_ROUTER": str(self.router),
            "BOOKSTORE_TOOLS_OFF": ",".join(self.without),
        }


@dataclass(frozen=True)
class Run:
    config: RunConfig
    scores: list[CaseScore]


def run_evaluation_stack() -> AbstractContextManager[Stack]:
    # Workers would start with a half-trained router, and finish training it during the run.
    loading.warm_up(wait=True)
    encoder.install_model()
    if not encoder.is_installed():
        print("An encoder could not be downloaded: expect lower figures.", file=sys.stderr)
    variables = filter_variables(os.environ, *INHERITED_VARIABLES)
    return run_temporary_stack(variables | {"BOOKSTORE_MESSAGE_RATE": "999/m"})


def prepare_model(stack: Stack, model: str) -> str:
    """Return the model that was loaded, which is the fallback if the default is unavailable."""
    # Stopping a private Ollama frees the memory of the previous model.
    stack.stop("ollama")
    stack.variables["BOOKSTORE_MODEL"] = model
    if get_provider_name(model) == "ollama":
        return stack.start_model()
    stack.publish_variables()
    return model


@contextmanager
def run_workers(stack: Stack, config: RunConfig) -> Iterator[None]:
    """`prepare_model` must have been called with `config.model`."""
    workers = ["agent", "agent-model"] if config.model else ["agent"]
    # Delete the heartbeats of the previous run's workers.
    with Redis.from_url(stack.variables["REDIS_URL"]) as broker:
        broker.flushdb()
    try:
        for worker in workers:
            stack.start(worker, config.variables)
        yield
    finally:
        stack.stop(*workers)


def run_cases(stack: Stack, config: RunConfig, cases: Sequence[Case]) -> Iterator[CaseScore]:
    with run_workers(stack, config):
        module = "assistant.evaluation.customer"
        yield from run_in_subprocess(stack, module, cases, bool(config.model))


def run_in_subprocess(
    stack: Stack, module: str, cases: Sequence[Case], *arguments: bool
) -> Iterator[CaseScore]:
    for case, line in zip(cases, exchange_lines(stack, module, cases, *arguments), strict=True):
        yield CaseScore(case, CaseResult.model_validate_json(line))


def exchange_lines(
    stack: Stack, module: str, cases: Sequence[BaseModel], *arguments: bool | str
) -> Iterator[str]:
    """Have the module's `serve_cases` run the cases, and yield the JSON of each result.

    Django reads its settings once, so only a new process can use the stack's database.
    """
    program = f"from {module} import serve_cases; serve_cases(*{arguments})"
    with subprocess.Popen(
        [*MANAGE, "shell", "--no-imports", "--command", program],
        env=stack.build_environment("command") | {"PYTHONUTF8": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        start_new_session=True,
    ) as process:
        assert process.stdin and process.stdout
        try:
            _read_line(process.stdout, stack)
            for case in tqdm(cases, unit="case", leave=False, mininterval=1):
                print(case.model_dump_json(), file=process.stdin, flush=True)
                yield _read_line(process.stdout, stack)
        finally:
            process.kill()


def _read_line(lines: Iterator[str], stack: Stack) -> str:
    if line := next(lines, ""):
        return line
    logs = [stack.processes[name].log for name in stack.processes if name.startswith("agent")]
    tails = ["\n".join(log.read_text(errors="replace").splitlines()[-10:]) for log in logs]
    raise StackError("\n".join(["The run broke off. The workers' logs end:", *tails]))
