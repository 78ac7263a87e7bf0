"""Runs `bookstore up` from a checkout of any commit, and reads its CPU time and memory."""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from bookstore.runtime.environment import PROJECT_ROOT
from bookstore.runtime.stack import LOOPBACK, build_http_url
from tests.bookstore.runtime.operator import Operator, wait_until

CUSTOMERS_SCRIPT = """
from runpy import run_path
from bookstore.models import OrderLine

# Earlier commits store the unit price of a line.
(price_field,) = {{"total", "unit_price"}} & {{field.name for field in OrderLine._meta.fields}}
run_path("{root}/tests/faults/customers.py")["create_customers"]({count}, price_field)
"""


@dataclass
class Deployment:
    url: str
    data_directory: Path
    supervisor_pid: int

    def group_processes(self):
        """Every process by the name of its pid file. The supervisor's own group is `up`."""
        groups = {}
        for file in sorted((self.data_directory / "run").glob("*.pid")):
            parent = psutil.Process(int(file.read_text().split()[0]))
            groups[file.stem] = [parent, *parent.children(recursive=True)]
        supervised = {process for group in groups.values() for process in group}
        supervisor = psutil.Process(self.supervisor_pid)
        return groups | {"up": list({supervisor, *supervisor.children()} - supervised)}

    def get_cpu_seconds(self):
        return self._sum_by_group(lambda process: sum(process.cpu_times()[:4]))

    def get_pss_megabytes(self):
        return self._sum_by_group(lambda process: process.memory_full_info().pss / 1e6)

    def is_training(self):
        return any(
            argument.endswith(".training")
            for process in psutil.Process(self.supervisor_pid).children(recursive=True)
            for argument in _get_arguments(process)
        )

    def _sum_by_group(self, read_value):
        totals = Counter()
        for name, processes in self.group_processes().items():
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    totals[name] += read_value(process)
        return totals


def _get_arguments(process):
    with suppress(psutil.NoSuchProcess):
        return process.cmdline()
    return []


@contextmanager
def run_deployment(checkout, customer_count):
    """Yield the deployment of `checkout`, and its customers' session keys by order number.

    Another checkout needs its own `.venv`. PostgreSQL flushes each commit to disk. OLLAMA_HOST is
    a port that is bound here and refuses connections, so every process runs except Ollama.
    """
    python = sys.executable if checkout == PROJECT_ROOT else checkout / ".venv/bin/python"
    with tempfile.TemporaryDirectory() as directory, socket.socket() as refusing:
        refusing.bind((LOOPBACK, 0))
        operator = Operator(
            Path(directory),
            PYTHONPATH=str(checkout),
            OLLAMA_HOST=build_http_url(*refusing.getsockname()),
        )
        manage = [python, checkout / "manage.py"]
        # Workers share the router's models only if they are cached at the start.
        with _run_up(manage, operator) as deployment:
            if not deployment.is_training():
                yield deployment, _create_customers(manage, operator, customer_count)
                return
            wait_until(lambda: not deployment.is_training(), seconds=1800)
        with _run_up(manage, operator) as deployment:
            yield deployment, _create_customers(manage, operator, customer_count)


@contextmanager
def _run_up(manage, operator):
    command = [*manage, "up", "--demo", "--port", str(operator.port)]
    # Celery imports from the working directory, which may be another checkout.
    options = {"env": operator.variables, "cwd": operator.output.parent}
    with (
        operator.output.open("w") as output,
        subprocess.Popen(command, **options, stdout=output, stderr=output) as process,
    ):
        try:
            operator.wait_for_output("Ctrl-C", process)
            deployment = Deployment(operator.url, operator.home, process.pid)
            _wait_until_idle(deployment)
            yield deployment
        finally:
            process.terminate()


def _wait_until_idle(deployment):
    """The shop worker and beat may still be starting when the site is ready."""
    previous = 0
    while (used := deployment.get_cpu_seconds().total()) - previous > 0.3:
        previous = used
        time.sleep(2)
        if deployment.is_training():
            return


def _create_customers(manage, operator, count):
    script = CUSTOMERS_SCRIPT.format(root=PROJECT_ROOT, count=count)
    command = [*manage, "shell", "-v0", "-c", script]
    return json.loads(subprocess.check_output(command, env=operator.variables))
