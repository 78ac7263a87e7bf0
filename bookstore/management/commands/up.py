import json
import os
import signal
import time
from argparse import ArgumentParser
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings

from bookstore.runtime import ollama_server
from bookstore.runtime.command import StackCommand, add_address_arguments, require_free_port
from bookstore.runtime.data_directory import DataDirectory
from bookstore.runtime.errors import StackError
from bookstore.runtime.hosted_models import load_api_key
from bookstore.runtime.model_names import NO_MODEL
from bookstore.runtime.processes import EMBED_BEAT
from bookstore.runtime.roles import OWNER, require_unlocked
from bookstore.runtime.stack import ALL_INTERFACES, Stack, is_healthy, run_stack

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Command(StackCommand):
    help = "Install and start everything, in the foreground. Ctrl-C stops it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--demo", action="store_true", help="add demo accounts and orders")
        add_address_arguments(parser)
        parser.add_argument("--no-web", action="store_true", help="leave the web to runserver")

    def handle(self, *, demo: bool, host: str, port: int, no_web: bool, **options: Any) -> None:
        # A missing key or extra is reported before anything starts.
        load_api_key(settings.MODEL, os.environ)
        data_dir = DataDirectory.from_environment()
        if not no_web and not data_dir.read_published_variables():
            require_free_port(host, port)
        for signal_number in STOP_SIGNALS:
            # Under nohup, SIGHUP stays ignored.
            if signal_number != signal.SIGHUP or signal.getsignal(signal_number) != signal.SIG_IGN:
                signal.signal(signal_number, _raise_interrupt)
        self.write_line(f"Starting in {data_dir.path} ...")
        variables = os.environ | {"BOOKSTORE_DEMO": str(demo)}
        try:
            with run_stack(data_dir, variables, (host, port), report=self.write_line) as stack:
                require_unlocked(stack.get_database_url(OWNER))
                advice = self.start_processes(stack, demo=demo, web=not no_web)
                self.print_summary(stack, advice, demo=demo)
                if settings.MODEL_PROVIDER == "ollama":
                    self.load_model(stack)
                while True:
                    time.sleep(60)
                    for process in stack.processes.values():
                        process.rotate_log()
        except KeyboardInterrupt:
            self.write_line("Stopped.")

    def start_processes(self, stack: Stack, *, demo: bool, web: bool) -> str:
        # The slowest process starts first. It reads no table until it receives a turn.
        agent = stack.start("agent")
        advice = stack.prepare(demo=demo)
        stack.publish_variables()
        # Before the other workers, which on two cores would slow its start.
        if web:
            stack.start("web")
        stack.start("shop", {EMBED_BEAT: "1"})
        if settings.MODEL_PROVIDER != NO_MODEL:
            stack.start("agent-model")
        if web:
            agent.wait_until(lambda: is_healthy(stack.url))
        return advice

    def print_summary(self, stack: Stack, advice: str, *, demo: bool) -> None:
        path = stack.data_dir.path
        url = stack.variables["BOOKSTORE_URL"]
        if "web" in stack.processes:
            self.write_line(f"\nBookstore Assistant is at {url}\n\n")
            if url != stack.url:
                self.write_line(f"It listens on {stack.url}.")
            elif stack.address[0] in ALL_INTERFACES:
                self.write_line(
                    "Other machines are refused until BOOKSTORE_URL is the address they use."
                )
        else:
            self.write_line(
                "\nEverything but the web is running. Start it with: bookstore runserver\n\n"
            )
        accounts_file = path / "demo-accounts.json"
        if demo:
            self.write_line("Demo accounts:")
            for name, password in json.loads(accounts_file.read_text()).items():
                self.write_line(f"  {name:<10} {password}")
            if urlsplit(url).hostname in settings.LOOPBACK_HOSTS:
                self.write_line(f"\nA demo shop with the chat widget is at {url}/demo/\n\n")
            else:
                self.write_line(f"\n{url} is not a loopback URL, so staff need a second factor.")
        elif accounts_file.exists():
            self.write_line(
                "This home still has its demo accounts. Give a real shop a new BOOKSTORE_HOME."
            )
        elif advice.strip():
            self.write_line(advice.strip())
        if "EMAIL_URL" not in stack.variables:
            self.write_line(
                f"EMAIL_URL is not set, so mail is written to {path / 'mail'} and not sent."
            )
        self.write_line(f"Logs are in {path / 'logs'}. Ctrl-C stops everything.")

    def load_model(self, stack: Stack) -> None:
        """The site is already serving, and continues without a model if none is available."""
        self.write_line("The language model is loading. The site can be used in the meantime.")
        host = stack.variables["OLLAMA_HOST"]
        if "ollama" not in stack.managed_services and not ollama_server.is_ready(host):
            self.write_line("Nothing answers at OLLAMA_HOST yet: waiting for it.")
            while not ollama_server.is_ready(host):
                time.sleep(2)
        try:
            self.write_line(f"Ollama has the model {stack.start_model()}.")
        except StackError as error:
            # Otherwise the site would report the model as loading indefinitely.
            stack.stop("agent-model", "ollama")
            self.write_line(
                f"{error} The site goes on without a language model until the next start."
            )


def _raise_interrupt(signal_number: int, frame: object) -> None:
    # A second Ctrl-C must not interrupt the cleanup, which takes only seconds.
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, lambda *_: None)
    raise KeyboardInterrupt
