"""Interprets BOOKSTORE_MODEL: none, a hosted model, an Ollama model or a repository to import."""

from typing import NamedTuple

DEFAULT_MODEL = "qwen3:4b-instruct"
FALLBACK_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
NO_MODEL = "none"


class HostedProvider(NamedTuple):
    # In order of precedence.
    key_variables: tuple[str, ...]
    sdk_module: str
    # Explicit, so that no variable of an SDK makes `doctor` and the worker use different URLs.
    base_url: str


# Each key is also the name of the extra that installs the provider's SDK.
HOSTED_PROVIDERS = {
    "openai": HostedProvider(("OPENAI_API_KEY",), "openai", "https://api.openai.com/v1"),
    "anthropic": HostedProvider(("ANTHROPIC_API_KEY",), "anthropic", "https://api.anthropic.com"),
    "google": HostedProvider(
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "google.genai",
        "https://generativelanguage.googleapis.com",
    ),
}


def get_provider_name(model: str) -> str:
    """Return "none", "ollama" or a key of HOSTED_PROVIDERS."""
    prefix = model.partition(":")[0].lower()
    return prefix if prefix in (NO_MODEL, *HOSTED_PROVIDERS) else "ollama"


def is_repository(model: str) -> bool:
    """`owner/name` is a Hugging Face repository. Ollama's own `owner/name` has a `:tag`."""
    return model.count("/") == 1 and ":" not in model


def get_ollama_name(model: str) -> str:
    """The name under which Ollama serves the model."""
    return model.partition("/")[2].lower() if is_repository(model) else model
