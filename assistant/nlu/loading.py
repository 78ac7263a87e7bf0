"""Provides the trained models to a process, and starts their training if the cache lacks them.

The lexical stage needs only the examples, and a worker waits for it. The semantic stage needs the
encoder, which may have to be downloaded, so it is loaded when its training has finished.
"""

import subprocess
import sys
import threading
import time
from functools import lru_cache
from pathlib import Path

from assistant.dialogue.state import DialogueContext
from assistant.nlu import artifacts
from assistant.nlu.tokenizer import tokenize
from assistant.nlu.vocabulary import load_vocabulary
from bookstore.runtime.programs import get_cache_directory

POLL_INTERVAL = 0.5


class TrainingFailed(Exception):
    """The training process ended without saving the lexical stage."""


def get_models() -> artifacts.Models:
    return _load_models(_get_directory(), _has_semantic_file())


def warm_up(*, wait: bool = False) -> None:
    """Load the models, training what is not cached. `wait` includes the semantic stage."""
    directory = _get_directory()
    models = artifacts.load_models(directory)
    if not (models and models.classifier.semantic):
        training = _start_training(directory)
        if wait:
            training.wait()
        _wait_for_lexical_stage(directory, training)
        _load_models.cache_clear()
    # Processes that are forked later share what the first message builds.
    models, tokens = get_models(), tokenize("Where is my order?")
    models.classifier.classify(tokens, DialogueContext.START)
    models.tagger.tag_tokens(tokens)
    load_vocabulary()


def _get_directory() -> Path:
    return get_cache_directory() / "nlu"


def _has_semantic_file() -> bool:
    return artifacts.get_stage_path(_get_directory(), "semantic").exists()


@lru_cache(maxsize=1)
def _load_models(directory: Path, _has_semantic_stage: bool) -> artifacts.Models:
    """The second argument is only a cache key."""
    return artifacts.load_models(directory) or _wait_for_lexical_stage(
        directory, _start_training(directory)
    )


def _start_training(directory: Path) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "assistant.nlu.training", str(directory)]
    training = subprocess.Popen(command, cwd=Path(__file__).parents[2], stdin=subprocess.DEVNULL)
    threading.Thread(target=training.wait, daemon=True).start()
    return training


def _wait_for_lexical_stage(directory: Path, training: subprocess.Popen[bytes]) -> artifacts.Models:
    while True:
        exit_code = training.poll()
        if models := artifacts.load_models(directory):
            return models
        if exit_code is not None:
            raise TrainingFailed(
                f"Training exited with code {exit_code}; {directory} has no model."
            )
        time.sleep(POLL_INTERVAL)
