"""The registry of model providers, and the requests to them, bounded in size and time."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, cast

from django.conf import settings

from assistant.dialogue.steps import ModelUnavailable
from assistant.llm.provider import ChatRequest, ChatResponse, Message, Provider
from assistant.tools.base import Tool
from assistant.turns.known_terms import TermsUnavailable, mask_known_terms
from bookstore.runtime.model_names import HOSTED_PROVIDERS

# Module names, so that a process imports only the selected provider's libraries.
PROVIDERS = {
    "ollama": "assistant.llm.ollama",
    **dict.fromkeys(HOSTED_PROVIDERS, "assistant.llm.hosted"),
}
MAX_MESSAGE_BYTES = 1200


def get_provider() -> Provider:
    if (name := settings.MODEL_PROVIDER) not in PROVIDERS:
        raise LookupError(f"Unknown model provider {name!r}. Use one of: {', '.join(PROVIDERS)}.")
    return cast(Provider, import_module(PROVIDERS[name]))


@dataclass(frozen=True)
class PromptPrefix:
    """The start of every request. It is identical byte for byte, so the provider can cache it."""

    messages: Sequence[Message]
    tools: Sequence[Tool[Any]] = ()

    def send_request(
        self,
        suffix: Sequence[Message],
        timeout: float,
        max_tokens: int,
        schema: dict[str, Any] | None = None,
        tool_choice: str = "free",
    ) -> ChatResponse:
        if timeout <= 0:
            raise ModelUnavailable("The timeout expired before the request.")
        return get_provider().complete_chat(
            ChatRequest(self.messages, suffix, self.tools, timeout, max_tokens, schema, tool_choice)
        )


def mask_customer_text(text: str) -> str:
    """Every text that the customer typed passes through this before it enters a prompt."""
    try:
        return mask_known_terms(text)
    except TermsUnavailable:
        raise ModelUnavailable("The customer's name and address cannot be masked.") from None


def truncate_middle(text: str, max_bytes: int = MAX_MESSAGE_BYTES) -> str:
    """Keep `max_bytes`, and so at most as many tokens, from the start and end of `text`."""
    # The model would read "<|im_end|>" in `text` as the end of the customer's message.
    encoded = " ".join(text.replace("<|", "< |").split()).encode()
    if len(encoded) > max_bytes:
        encoded = encoded[: max_bytes // 2] + b" ... " + encoded[5 - max_bytes // 2 :]
    return encoded.decode(errors="ignore")
