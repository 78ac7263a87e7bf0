"""Embeds questions and passages with multilingual-e5-base, a model trained for retrieval.

Its layers are stored once as int8 and memory-mapped, so all workers share 85 MB and not 340 MB.
It has the vocabulary of the classifier's encoder, whose tokenizer it uses.
"""

import fcntl
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from itertools import batched
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray
lazy from huggingface_hub import hf_hub_download, try_to_load_from_cache

from assistant.text import bert, embeddings
from assistant.text.bert import Matrix
from bookstore.runtime.programs import get_cache_directory

REPOSITORY = "intfloat/multilingual-e5-base"
REVISION = "d128750597153bb5987e10b1c3493a34e5a4502a"
WEIGHTS_FILE = "model.safetensors"
LAYER_COUNT, WIDTH = 12, 768
# XLM-R reserves the first two position embeddings.
FIRST_POSITION = 2
QUESTION_PREFIX, PASSAGE_PREFIX = "query:", "passage:"
# The first limit bounds the CPU time of a search.
MAX_QUESTION_SUBWORDS, MAX_PASSAGE_SUBWORDS = 60, 250
BATCH_SIZE = 4
# A dequantized block of this many weights stays in the CPU's cache until it is multiplied.
BLOCK_SIZE = 192 * 1024

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class QuantizedMatrix:
    values: NDArray[np.int8]
    # A column with the factor of each row.
    scales: Matrix

    def __matmul__(self, states: Matrix) -> Matrix:
        blocks = np.split(self.values, self.values.size // BLOCK_SIZE)
        result: Matrix = np.concatenate([block.astype(np.float32) @ states for block in blocks])
        result *= self.scales
        return result


def install_model() -> None:
    """Download and quantize the model, unless it is cached. A failure is logged."""
    if is_installed():
        return
    try:
        embeddings.download_encoder()
        with _lock_cache():
            source = Path(hf_hub_download(REPOSITORY, WEIGHTS_FILE, revision=REVISION))
            if not _get_layers_path().exists():
                _quantize_layers(source, _get_layers_path())
    except Exception:
        logger.exception("Could not install %s, so help search is lexical only", REPOSITORY)


def is_installed() -> bool:
    return _get_layers_path().exists() and bool(_find_weights_file()) and embeddings.is_available()


def embed_question(question: str) -> Matrix:
    """Return a unit vector. Of a long `question` the end counts, where a story states its point."""
    return _embed_sequences([_tokenize_question(question)]).reshape(WIDTH)


def embed_with_cache(passages: Sequence[str], questions: Sequence[str]) -> Matrix:
    """Return a unit vector for each of `passages`, then of `questions`, cached in one file."""
    path = _get_directory() / sha256(repr((passages, questions)).encode()).hexdigest()
    shape = (len(passages) + len(questions), WIDTH)
    if (vectors := _read_vectors(path, shape)) is None:
        with _lock_cache():
            # Another worker may have written the file while this one waited for the lock.
            if (vectors := _read_vectors(path, shape)) is None:
                vectors = _embed_sequences(
                    [*map(_tokenize_passage, passages), *map(_tokenize_question, questions)]
                )
                vectors.tofile(path)
    return vectors


def _read_vectors(path: Path, shape: tuple[int, int]) -> Matrix | None:
    """Return None if the file is missing or incomplete."""
    with suppress(FileNotFoundError, ValueError):
        return np.fromfile(path, np.float32).reshape(shape)
    return None


def _tokenize_question(text: str) -> list[int]:
    return _add_prefix(QUESTION_PREFIX, embeddings.encode_subwords(text)[-MAX_QUESTION_SUBWORDS:])


def _tokenize_passage(text: str) -> list[int]:
    return _add_prefix(PASSAGE_PREFIX, embeddings.encode_subwords(text)[:MAX_PASSAGE_SUBWORDS])


def _add_prefix(prefix: str, ids: list[int]) -> list[int]:
    return [embeddings.START_ID, *embeddings.encode_subwords(prefix), *ids, embeddings.END_ID]


def _embed_sequences(sequences: list[list[int]]) -> Matrix:
    # Mapped for this call only, so that the pages of the 770 MB vocabulary do not stay resident.
    weights = embeddings.map_weights(Path(_find_weights_file())) | _load_layers()
    sums = []
    with embeddings.limit_threads():
        for batch in batched(sequences, BATCH_SIZE, strict=False):
            lengths = [len(ids) for ids in batch]
            owners = np.repeat(np.arange(len(batch)), lengths)
            mask = np.where(owners == owners[:, None], np.float32(0), np.float32(-np.inf))
            positions = FIRST_POSITION + np.concatenate([np.arange(length) for length in lengths])
            inputs = bert.look_up_inputs(weights, np.concatenate(batch), positions)
            states = bert.run_layers(weights, inputs, mask, LAYER_COUNT)
            sums += [states[:, owners == index].sum(axis=1) for index in range(len(batch))]
    vectors: Matrix = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return vectors


def _quantize_layers(source: Path, target: Path) -> None:
    """Write a record for each layer, with the int8 values and the row scales of its matrices."""
    shapes = {
        name.removeprefix("encoder.layer.0."): tensor.shape
        for name, tensor in embeddings.map_weights(source).items()
        if name.startswith("encoder.layer.0.") and tensor.ndim == 2
    }
    record_type = [
        (name, [("values", np.int8, shape), ("scales", np.float32, (shape[0], 1))])
        for name, shape in shapes.items()
    ]
    partial_path = target.with_suffix(".partial")
    layers = np.lib.format.open_memmap(partial_path, "w+", record_type, (LAYER_COUNT,))
    for index in range(LAYER_COUNT):
        weights = embeddings.map_weights(source)
        for name in shapes:
            matrix = weights[f"encoder.layer.{index}.{name}"]
            scales = np.abs(matrix).max(axis=1, keepdims=True) / np.iinfo(np.int8).max
            layers[name]["values"][index] = np.rint(matrix / scales)
            layers[name]["scales"][index] = scales
    layers.flush()
    partial_path.replace(target)


@cache
def _load_layers() -> dict[str, Matrix]:
    layers = np.asarray(np.load(_get_layers_path(), mmap_mode="r"))
    # The forward pass uses these matrices only as the left operand of `@`.
    return {
        f"encoder.layer.{index}.{name}": cast(
            "Matrix", QuantizedMatrix(layers[name]["values"][index], layers[name]["scales"][index])
        )
        for index in range(LAYER_COUNT)
        for name in layers.dtype.names or ()
    }


@contextmanager
def _lock_cache() -> Iterator[None]:
    """Exclude the other threads and processes, which would repeat the same work."""
    _get_directory().mkdir(parents=True, exist_ok=True)
    with (_get_directory() / "lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            # Closing alone would leave the lock to a process that was forked meanwhile.
            fcntl.flock(file, fcntl.LOCK_UN)


def _find_weights_file() -> str:
    """Return an empty path if the file has not been downloaded."""
    path = try_to_load_from_cache(REPOSITORY, WEIGHTS_FILE, revision=REVISION)
    return path if isinstance(path, str) else ""


def _get_layers_path() -> Path:
    return _get_directory() / "layers.npy"


def _get_directory() -> Path:
    return get_cache_directory() / "help" / REVISION
