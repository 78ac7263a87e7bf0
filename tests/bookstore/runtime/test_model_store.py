import pytest

from bookstore.runtime.errors import StackError
from bookstore.runtime.model_names import DEFAULT_MODEL, FALLBACK_MODEL, get_ollama_name
from bookstore.runtime.ollama_server import ensure_model
from tests.bookstore.runtime.mock_ollama import mock_ollama
from tests.bookstore.runtime.operator import Operator

FALLBACK = get_ollama_name(FALLBACK_MODEL)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("qwen3:4b-instruct", "qwen3:4b-instruct"),
        ("llama3.2", "llama3.2"),
        ("someone/tuned:latest", "someone/tuned:latest"),
        ("hf.co/someone/Model-GGUF", "hf.co/someone/Model-GGUF"),
        ("HuggingFaceTB/SmolLM2-1.7B-Instruct", "smollm2-1.7b-instruct"),
    ],
)
def test_get_ollama_name_renames_only_repositories(model, expected):
    assert get_ollama_name(model) == expected


def test_ensure_model_pulls_once():
    with mock_ollama(library=[DEFAULT_MODEL]) as ollama:
        for _ in range(2):
            assert ensure_model(ollama.url, DEFAULT_MODEL, print) == DEFAULT_MODEL
    assert ollama.pulls == [DEFAULT_MODEL]


def test_default_model_falls_back_with_message():
    messages = []
    with mock_ollama(models=[FALLBACK]) as ollama:
        assert ensure_model(ollama.url, DEFAULT_MODEL, messages.append) == FALLBACK_MODEL
    assert messages[-1].endswith(f"file does not exist. Using {FALLBACK_MODEL} instead.")


def test_configured_model_has_no_fallback():
    with mock_ollama(models=[FALLBACK]) as ollama, pytest.raises(StackError, match="model lama3 "):
        ensure_model(ollama.url, "lama3", print)


def test_truncated_pull_raises():
    with mock_ollama(library=["llama3.2"]) as ollama:
        ollama.truncate_pulls = True
        with pytest.raises(StackError, match="before it had finished"):
            ensure_model(ollama.url, "llama3.2", print)


def test_fetch_model_downloads_into_external_ollama(tmp_path):
    operator = Operator(tmp_path, BOOKSTORE_MODEL="llama3.2")
    assert "OLLAMA_HOST" in operator.refused("fetch_model")
    with mock_ollama(library=["llama3.2"]) as ollama:
        operator.succeed("fetch_model", OLLAMA_HOST=ollama.url)
    assert ollama.models == {"llama3.2"}
