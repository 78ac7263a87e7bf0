"""Runs the `bookstore` command in subprocesses, as an operator would."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil

from bookstore.runtime.environment import PROJECT_ROOT, SYSTEM, filter_variables
from bookstore.runtime.stack import find_free_port

# Not manage.py itself, which would read a developer's own .env.
BOOKSTORE = [sys.executable, "-c", "from bookstore.runtime.cli import main; main()"]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"condition not met after {seconds} s"
        time.sleep(0.1)
    return result


def filter_alive(processes):
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


class Operator:
    def __init__(self, directory, **variables):
        directory.mkdir(parents=True, exist_ok=True)
        self.folder = directory
        self.home = directory / "home"
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.output = directory / "output"
        self.variables = filter_variables(os.environ, *SYSTEM) | {
            "BOOKSTORE_HOME": str(self.home),
            "PYTHONPATH": str(PROJECT_ROOT),
            **variables,
        }

    def run(self, *arguments, stdout=subprocess.PIPE, **variables):
        return subprocess.run(
            [*BOOKSTORE, *map(str, arguments)],
            env=self.variables | variables,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            timeout=300,
        )

    def succeed(self, *arguments, **variables):
        result = self.run(*arguments, **variables)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def refused(self, *arguments, **variables):
        """Run a command that must fail, and return its one line of stderr."""
        result = self.run(*arguments, **variables)
        assert result.returncode == 1
        (line,) = result.stderr.splitlines()
        return line

    def run_with_closed_stdout(self, *arguments):
        """Return the exit status and stderr of a command whose stdout pipe is closed."""
        read_fd, write_fd = os.pipe()
        os.close(read_fd)
        with os.fdopen(write_fd, "w") as pipe:
            result = self.run(*arguments, stdout=pipe)
        return result.returncode, result.stderr

    @contextmanager
    def running(self, *arguments):
        with self.output.open("a") as output:
            process = subprocess.Popen(
                [*BOOKSTORE, *map(str, arguments)],
                env=self.variables,
                cwd=self.folder,
                stdout=output,
                stderr=output,
            )
        try:
            yield process
        finally:
            process.terminate()
            process.wait(60)

    @contextmanager
    def up(self, *options):
        self.output.write_text("")
        with self.running("up", "--port", self.port, *options) as process:
            self.wait_for_output("Ctrl-C", process)
            yield process

    def wait_for_output(self, text, process):
        wait_until(lambda: text in self.output.read_text() or process.poll() is not None, 300)
        assert text in self.output.read_text(), self.output.read_text()
