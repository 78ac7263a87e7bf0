"""Against a real Ollama on loopback: the OpenAI and Anthropic protocols, and the importer."""

import json
import os

import huggingface_hub
import pytest

from assistant import llm
from assistant.dialogue.steps import ModelUnavailable
from assistant.llm.client import PromptPrefix
from assistant.tools.base import NoArguments
from bookstore.runtime import ollama_server
from bookstore.runtime.data_directory import DataDirectory
from bookstore.runtime.errors import StackError
from bookstore.runtime.model_names import HOSTED_PROVIDERS, get_ollama_name
from bookstore.runtime.stack import LOOPBACK, find_free_port
from bookstore.runtime.supervisor import SupervisedProcess
from tests.faults.traffic import MODEL


class CountOrders:
    """A real tool's schema would cost seconds of prompt processing."""

    name, description, arguments = "count_orders", "Count orders.", NoArguments


@pytest.fixture(scope="module")
def ollama_url(tmp_path_factory):
    url = f"http://{LOOPBACK}:{find_free_port()}"
    data_dir = DataDirectory(tmp_path_factory.mktemp("ollama"))
    variables = {**os.environ, "OLLAMA_HOST": url, "OLLAMA_NOPRUNE": "1"}
    spec = ollama_server.build_launch_spec(data_dir, variables)
    process = SupervisedProcess("ollama", spec, data_dir, print)
    try:
        process.wait_until(lambda: ollama_server.is_ready(url))
        ollama_server.download_model(url, MODEL, print)
        yield url
    finally:
        process.request_stop()
        process.stop(10)


@pytest.fixture(params=["openai", "anthropic"])
def provider(request, db, ollama_url, settings, monkeypatch):
    settings.MODEL_PROVIDER = name = request.param
    settings.MODEL, settings.MODEL_REQUEST_SECONDS = f"{name}:{get_ollama_name(MODEL)}", 300
    settings.MODEL_BASE_URL = f"{ollama_url}/v1" if name == "openai" else ollama_url
    monkeypatch.setenv(HOSTED_PROVIDERS[name].key_variables[0], "unused")
    monkeypatch.setenv("no_proxy", LOOPBACK)
    return name


def test_tool_result_is_accepted_and_usage_is_reported(provider):
    prefix = PromptPrefix([{"role": "system", "content": "Be brief."}], [CountOrders])
    call = {"function": {"name": "count_orders", "arguments": {}}}
    suffix = [
        {"role": "user", "content": "How many orders?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "content": '{"count": 2}'},
    ]
    response = prefix.send_request(suffix, 300, 16)
    assert response.text or response.tool_calls
    assert response.usage.prompt_tokens > 50
    assert 0 < response.usage.output_tokens <= 16


def test_only_openai_reports_a_probability(provider):
    response = PromptPrefix([]).send_request([{"role": "user", "content": "Hi"}], 300, 1)
    assert response.text
    if provider == "openai":
        assert 0 < response.probability < 1
    else:
        assert response.probability is None


def test_check_model_reports_an_unknown_model(provider, settings):
    settings.MODEL = f"{provider}:missing"
    with pytest.raises(ModelUnavailable, match="status 404"):
        llm.check_model()


@pytest.mark.parametrize(
    ("architecture", "error", "expected"),
    [
        ("SmolLM3ForCausalLM", "unsupported architecture", ["config.json"]),
        ("LlamaForCausalLM", "no weights here", ["config.json", "model.safetensors"]),
    ],
)
def test_architecture_is_checked_before_weights_are_downloaded(
    ollama_url, tmp_path, monkeypatch, architecture, error, expected
):
    (tmp_path / "config.json").write_text(json.dumps({"architectures": [architecture]}))
    downloads = set()

    def download_file(repository, name):
        downloads.add(name)
        if name != "config.json":
            raise OSError("no weights here")
        return tmp_path / name

    names = ["model.safetensors", "config.json"]
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda repository: names)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_file)
    with pytest.raises(StackError, match=error):
        ollama_server.download_model(ollama_url, "owner/architecture-check", print)
    assert sorted(downloads) == expected
