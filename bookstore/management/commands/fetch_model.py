import os
from typing import Any

from bookstore.runtime import ollama_server
from bookstore.runtime.command import StackCommand
from bookstore.runtime.errors import StackError
from bookstore.runtime.model_names import DEFAULT_MODEL, get_provider_name


class Command(StackCommand):
    help = "Pull or import BOOKSTORE_MODEL into your own Ollama, at OLLAMA_HOST."

    def handle(self, **options: Any) -> None:
        model = os.environ.get("BOOKSTORE_MODEL") or DEFAULT_MODEL
        if get_provider_name(model) != "ollama":
            raise StackError(f"BOOKSTORE_MODEL={model} does not use Ollama: nothing to fetch.")
        host = os.environ.get("OLLAMA_HOST")
        if not host or not ollama_server.is_ready(host):
            raise StackError("Set OLLAMA_HOST to the address of a running Ollama.")
        ollama_server.download_model(host, model, self.write_line)
        self.write_line(f"Ollama has the model {model}.")
