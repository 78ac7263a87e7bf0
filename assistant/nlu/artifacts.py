"""Saves and loads the trained models, in files named after the examples and the code."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from assistant.nlu.intent_classifier import Calibration, IntentClassifier
from assistant.nlu.linear import LinearModel
from assistant.nlu.pooling_network import PoolingNetwork
from assistant.nlu.slot_tagger import SlotTagger
from assistant.text import embeddings

TRAINING_INPUTS = (
    "nlu/*.py",
    "languages/**/*.py",
    "languages/*/examples/*.txt",
    "dialogue/commands.py",
    "dialogue/state.py",
    "text/bert.py",
    "text/embeddings.py",
)
# Training imports none of these, so a change to them keeps the cached models.
INFERENCE_MODULES = {
    "entities",
    "language",
    "loading",
    "parser",
    "priors",
    "references",
    "understanding",
    "vocabulary",
}


@dataclass(frozen=True)
class Models:
    classifier: IntentClassifier
    tagger: SlotTagger


@cache
def compute_fingerprint() -> str:
    package = Path(__file__).parents[1]
    paths = [
        p
        for pattern in TRAINING_INPUTS
        for p in package.glob(pattern)
        if p.stem not in INFERENCE_MODULES
    ]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()[:16]


def get_stage_path(directory: Path, stage: str) -> Path:
    return directory / f"{stage}-{compute_fingerprint()}.npz"


def save_models(
    directory: Path, stage: str, models: Mapping[str, LinearModel | PoolingNetwork | Calibration]
) -> None:
    arrays = {
        f"{name}.{field.name}": getattr(model, field.name)
        for name, model in models.items()
        for field in fields(model)
    }
    directory.mkdir(parents=True, exist_ok=True)
    temporary_path = directory / f"partial-{os.getpid()}.npz"
    np.savez(temporary_path, allow_pickle=False, **arrays)
    temporary_path.replace(get_stage_path(directory, stage))
    # The previous version stays, for workers that have not been restarted.
    for path in sorted(directory.glob(f"{stage}-*"), key=os.path.getmtime)[:-2]:
        path.unlink()


def _load_model[Model: (LinearModel, PoolingNetwork, Calibration)](
    path: Path, name: str, model_class: type[Model]
) -> Model | None:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return model_class(*(arrays[f"{name}.{field.name}"] for field in fields(model_class)))
    except OSError, EOFError, ValueError, BadZipFile:
        return None


def load_models(directory: Path) -> Models | None:
    """Return None if the lexical stage is untrained or corrupt. The semantic stage is optional."""
    path = get_stage_path(directory, "lexical")
    intents, tags, roles = (_load_model(path, n, LinearModel) for n in ("intents", "tags", "roles"))
    if not (intents and tags and roles):
        return None
    path = get_stage_path(directory, "semantic")
    network = _load_model(path, "network", PoolingNetwork)
    calibration = _load_model(path, "calibration", Calibration)
    semantic = (
        (network, calibration) if network and calibration and embeddings.is_available() else None
    )
    return Models(IntentClassifier(intents, semantic), SlotTagger(tags, roles))
