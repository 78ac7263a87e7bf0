"""Downloads and loads a small multilingual BERT, and embeds sentences with it.

The weights are memory-mapped, so all workers share one copy, and the part of the 384 MB
vocabulary that nobody types is never read.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path

import numpy as np
from sentencepiece import SentencePieceProcessor
from threadpoolctl import ThreadpoolController
lazy from huggingface_hub import hf_hub_download, try_to_load_from_cache

from assistant.text import bert
from assistant.text.bert import Matrix as Matrix
from assistant.text.bert import Weights

REPOSITORY = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
TOKENIZER_FILE, WEIGHTS_FILE = FILES = ("sentencepiece.bpe.model", "model.safetensors")
LAYERS = 12
# The last three layers cost time and do not improve the intent classifier.
TOKEN_LAYERS = 9
# Of one text and of one batch. Attention costs the square of this.
MAX_SUBWORDS = 128
START_ID, END_ID, UNKNOWN_ID = 0, 2, 3


class EncoderUnavailable(Exception):
    """The encoder has not been downloaded yet."""


def download_encoder() -> None:
    for name in FILES:
        if not try_to_load_from_cache(REPOSITORY, name, revision=REVISION):
            hf_hub_download(REPOSITORY, name, revision=REVISION)


def is_available() -> bool:
    try:
        load_weights()
        _load_tokenizer()
    except EncoderUnavailable:
        return False
    return True


def encode_subwords(text: str) -> list[int]:
    """Return the XLM-R ids of `text`, without START_ID and END_ID."""
    # The model's vocabulary is SentencePiece's, shifted by one. SentencePiece's 0 is unknown.
    return [piece + 1 if piece else UNKNOWN_ID for piece in _load_tokenizer().encode(text)]


def embed(texts: Sequence[str], layers: int = LAYERS) -> Matrix:
    """Return a unit vector for each text. Never downloads."""
    vectors: Matrix = np.array([states.sum(axis=0) for states in embed_tokens(texts, layers)])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


def embed_tokens(texts: Sequence[str], layers: int = TOKEN_LAYERS) -> list[Matrix]:
    """Return a matrix for each text, with a row for each of its first MAX_SUBWORDS subwords."""
    sequences = [[START_ID, *encode_subwords(text)[: MAX_SUBWORDS - 2], END_ID] for text in texts]
    with limit_threads():
        return [
            states for batch in _pack_batches(sequences) for states in _run_batch(batch, layers)
        ]


def limit_threads() -> AbstractContextManager[object]:
    """On matrices this small, more threads only wait for a core that Ollama is using."""
    limiter: AbstractContextManager[object] = _get_thread_controller().limit(limits=1)
    return limiter


@cache
def load_weights() -> Weights:
    return map_weights(_find_file(WEIGHTS_FILE))


def map_weights(path: Path) -> dict[str, Matrix]:
    """The safetensors library would copy every tensor into each process."""
    file = np.asarray(np.memmap(path, mode="r"))
    start = 8 + int.from_bytes(file[:8].tobytes(), "little")
    weights = {}
    for name, entry in json.loads(file[8:start].tobytes()).items():
        if entry.get("dtype") == "F32":
            begin, end = entry["data_offsets"]
            tensor = file[start + begin : start + end].view(np.float32).reshape(entry["shape"])
            weights[name] = tensor
    return weights


@cache
def _load_tokenizer() -> SentencePieceProcessor:
    """The same vocabulary takes five times the memory in the `tokenizers` library."""
    return SentencePieceProcessor(model_file=str(_find_file(TOKENIZER_FILE)))


@cache
def _get_thread_controller() -> ThreadpoolController:
    return ThreadpoolController()


def _find_file(name: str) -> Path:
    path = try_to_load_from_cache(REPOSITORY, name, revision=REVISION)
    if not isinstance(path, str):
        raise EncoderUnavailable
    return Path(path)


def _run_batch(batch: list[list[int]], layer_count: int) -> list[Matrix]:
    """The texts lie end to end, so nothing is padded."""
    lengths = [len(ids) for ids in batch]
    owners = np.repeat(np.arange(len(batch)), lengths)
    mask = np.where(owners == owners[:, None], np.float32(0), np.float32(-np.inf))
    positions = np.concatenate([np.arange(length) for length in lengths])
    inputs = bert.look_up_inputs(load_weights(), np.concatenate(batch), positions)
    states = bert.run_layers(load_weights(), inputs, mask, layer_count)
    return np.split(states.T, np.cumsum(lengths[:-1]))


def _pack_batches(sequences: list[list[int]]) -> Iterator[list[list[int]]]:
    batch: list[list[int]] = []
    for ids in sequences:
        if batch and sum(map(len, batch)) + len(ids) > MAX_SUBWORDS:
            yield batch
            batch = []
        batch.append(ids)
    yield batch
