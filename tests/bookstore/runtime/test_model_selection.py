import pytest

from bookstore.runtime import programs
from bookstore.runtime.data_directory import DataDirectory
from bookstore.runtime.environment import PUBLISHED, build_environment, filter_variables
from bookstore.runtime.errors import StackError
from bookstore.runtime.hosted_models import API_KEY_VARIABLES, load_api_key
from bookstore.runtime.model_names import HOSTED_PROVIDERS, get_provider_name
from bookstore.runtime.processes import PROCESSES
from tests.bookstore.runtime.operator import Operator

API_KEYS = dict.fromkeys(API_KEY_VARIABLES, "test-api-key")
BASE_URL = {"BOOKSTORE_MODEL_BASE_URL": "http://127.0.0.1:1"}


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("none", "none"),
        ("openai:gpt-4.1", "openai"),
        ("qwen3:4b-instruct", "ollama"),
        ("google/gemma-3-1b-it", "ollama"),
    ],
)
def test_get_provider_name(model, expected):
    assert get_provider_name(model) == expected


def test_only_the_model_worker_receives_the_selected_key(tmp_path):
    variables = API_KEYS | BASE_URL | {"BOOKSTORE_MODEL": "anthropic:any"}
    received = {
        (name, variable)
        for name in PROCESSES
        for variable in build_environment(name, variables, DataDirectory(tmp_path))
        if variable in API_KEYS
    }
    assert received == {("agent-model", "ANTHROPIC_API_KEY")}
    assert not filter_variables(API_KEYS, *PUBLISHED)


def test_missing_extra_is_named(monkeypatch):
    provider = HOSTED_PROVIDERS["google"]._replace(sdk_module="not_installed.genai")
    monkeypatch.setitem(HOSTED_PROVIDERS, "google", provider)
    with pytest.raises(StackError, match=r"install bookstore-assistant\[google\]"):
        load_api_key("google:any", API_KEYS)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"BOOKSTORE_MODEL": "openai:any"}, "needs OPENAI_API_KEY"),
        ({"BOOKSTORE_MODEL": "openai:"}, "must be openai:NAME"),
        ({"BOOKSTORE_MODEL_BASE_URL": "127.0.0.1:1"}, "must begin with"),
        ({"BOOKSTORE_MODEL": "none", "BOOKSTORE_ROUTER": "false"}, "must be true"),
    ],
)
def test_up_refuses_invalid_model_settings_before_starting(tmp_path, variables, expected):
    operator = Operator(tmp_path, **BASE_URL | variables)
    assert expected in operator.refused("up", "--port", operator.port)
    assert not operator.home.exists()


@pytest.mark.parametrize(("version", "expected"), [(programs.OLLAMA_VERSION, 0), ("0.99.0", 1)])
def test_untested_ollama_version_is_replaced(tmp_path, monkeypatch, version, expected):
    monkeypatch.setenv("BOOKSTORE_CACHE", str(tmp_path))
    records = tmp_path / "programs/ollama/conda-meta"
    records.mkdir(parents=True)
    (records / f"ollama-{version}-cpu_0.json").touch()
    (records.parent / "complete").touch()
    installed = []
    monkeypatch.setattr(programs, "_install_package", lambda *args: installed.append(args))
    programs.get_program_path("ollama", "ollama")
    assert len(installed) == expected
