"""The managed Ollama server, and model downloads from Ollama's library or Hugging Face."""

from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import httpx
import huggingface_hub
import ollama
from huggingface_hub.errors import HfHubHTTPError
from tqdm import tqdm

from bookstore.runtime.data_directory import DataDirectory
from bookstore.runtime.environment import SYSTEM, filter_variables
from bookstore.runtime.errors import StackError
from bookstore.runtime.model_names import (
    DEFAULT_MODEL,
    FALLBACK_MODEL,
    get_ollama_name,
    is_repository,
)
from bookstore.runtime.programs import get_cache_directory, get_program_path
from bookstore.runtime.supervisor import LaunchSpec

TUNING_VARIABLES = ("OLLAMA_*", "CUDA_*", "HIP_*", "ROCR_*", "HSA_*", "GGML_*")
# On a CPU, q8_0 processes prompts faster than q4_K_M and is faster to create.
QUANTISATION = "q8_0"
MODEL_FILES = ("*.safetensors", "*config.json", "token*.json", "special_*.json", "tokenizer.model")
# The template that Ollama detects for this family has no tools. This one follows the model card.
SMOLLM2: dict[str, Any] = {
    "template": Path(__file__).with_name("smollm2.gotmpl").read_text(),
    "parameters": {"stop": ["<|im_end|>", "<|im_start|>"]},
}
# Ollama reports nothing while it converts a model, which takes minutes on a slow machine.
READ_TIMEOUT_SECONDS = 30 * 60
DOWNLOAD_ERRORS = (ollama.ResponseError, httpx.HTTPError, HfHubHTTPError, OSError, ValueError)


def build_launch_spec(data_dir: DataDirectory, variables: Mapping[str, str]) -> LaunchSpec:
    defaults = {
        "OLLAMA_MODELS": str(get_cache_directory() / "models"),
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_NUM_PARALLEL": "1",
    }
    if "OLLAMA_MODELS" in variables:
        # Pruning at start would delete what another stack is importing into the same store.
        defaults["OLLAMA_NOPRUNE"] = "1"
    environment = defaults | filter_variables(variables, *SYSTEM, *TUNING_VARIABLES)
    environment["HOME"] = str(data_dir.ensure_directory("ollama"))
    # At low priority, so that pages and the router's turns never wait for the model.
    command = ["nice", "-n", "15", get_program_path("ollama", "ollama"), "serve"]
    return LaunchSpec(command, environment)


def create_client(host: str, timeout: float | None) -> ollama.Client:
    return ollama.Client(host, timeout=timeout, trust_env="127.0.0.1" not in host)


def is_ready(host: str) -> bool:
    try:
        create_client(host, timeout=5).list()
    except ConnectionError, httpx.HTTPError, ollama.ResponseError:
        return False
    return True


def ensure_model(host: str, model: str, report: Callable[[str], None]) -> str:
    """Download `model` if Ollama lacks it, and return the model to use.

    Only DEFAULT_MODEL has a fallback: a model that the operator chose is never replaced.
    """
    try:
        download_model(host, model, report)
    except StackError as error:
        if model != DEFAULT_MODEL:
            raise
        report(f"{error} Using {FALLBACK_MODEL} instead.")
        download_model(host, FALLBACK_MODEL, report)
        return FALLBACK_MODEL
    return model


def download_model(host: str, model: str, report: Callable[[str], None]) -> None:
    client = create_client(host, timeout=READ_TIMEOUT_SECONDS)
    try:
        if _has_model(client, get_ollama_name(model)):
            return
        if is_repository(model):
            _import_repository(client, model, report)
        else:
            report(f"Downloading {model} from Ollama's library ...")
            _show_progress(client.pull(model, stream=True))
    except DOWNLOAD_ERRORS as error:
        source = "Hugging Face" if is_repository(model) else "Ollama's library"
        message = error.error if isinstance(error, ollama.ResponseError) else str(error)
        reason = message.strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise StackError(f"Could not get the model {model} from {source}: {reason}.") from error


def _has_model(client: ollama.Client, name: str) -> bool:
    try:
        client.show(name)
    except ollama.ResponseError as error:
        if error.status_code == httpx.codes.NOT_FOUND:
            return False
        raise
    return True


def _import_repository(
    client: ollama.Client, repository: str, report: Callable[[str], None]
) -> None:
    report(f"Downloading {repository} from Hugging Face ...")
    names = [
        name
        for name in huggingface_hub.list_repo_files(repository)
        if "/" not in name and any(fnmatchcase(name, pattern) for pattern in MODEL_FILES)
    ]
    if not any(name.endswith(".safetensors") for name in names):
        raise ValueError("the repository has no safetensors weights")
    model = get_ollama_name(repository)
    config_path = str(huggingface_hub.hf_hub_download(repository, "config.json"))
    require_supported_architecture(client, model, config_path)
    # One at a time and in this thread, so that Ctrl-C ends the download at once.
    paths = {name: str(huggingface_hub.hf_hub_download(repository, name)) for name in names}
    report(f"Importing it into Ollama as {model}, which can take minutes ...")
    files = {name: client.create_blob(path) for name, path in paths.items()}
    options = SMOLLM2 if "smollm2" in repository.lower() else {}
    _show_progress(client.create(model, files=files, quantize=QUANTISATION, stream=True, **options))


def require_supported_architecture(client: ollama.Client, model: str, config_path: str) -> None:
    """Start an import that has no weights. Ollama checks the architecture before it reads any.

    The server is asked because an external Ollama may support more than the managed one.
    """
    digest = client.create_blob(config_path)
    try:
        # The second file name only selects the safetensors importer.
        client.create(model, files={"config.json": digest, "model.safetensors": digest})
    except ollama.ResponseError as error:
        if "unsupported architecture" in error.error:
            raise


def _show_progress(responses: Iterable[ollama.ProgressResponse]) -> None:
    """Show a progress bar. A stream whose last status is not "success" has failed."""
    status = None
    with tqdm(unit="B", unit_scale=True, leave=False, mininterval=1, delay=1) as bar:
        for response in responses:
            if response.status != status:
                status = response.status
                bar.n, bar.total, bar.desc = 0, response.total, status
            bar.update((response.completed or bar.n) - bar.n)
    if status != "success":
        raise ConnectionError("Ollama stopped before it had finished")
