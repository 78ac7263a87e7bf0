"""Fits the models. Each is calibrated on templates that it was not trained on, then refitted.

Run as `python -m assistant.nlu.training DIRECTORY`.
"""

import fcntl
import random
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from dataclasses import replace
from itertools import batched, chain
from pathlib import Path
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse, special
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from assistant.dialogue.commands import Intent, Remedy, ToolName, get_tool
from assistant.nlu import artifacts
from assistant.nlu.examples import NO_TAG, Example, add_exclusion, generate_examples
from assistant.nlu.intent_classifier import Calibration, build_encoder_text, extract_intent_features
from assistant.nlu.linear import LinearModel, Matrix, hash_features
from assistant.nlu.pooling_network import PoolingNetwork, fit_network
from assistant.nlu.slot_tagger import extract_role_features, extract_tag_features
from assistant.text import embeddings
from assistant.text.embeddings import embed_tokens

AUGMENTED_ROUNDS = 2
HELD_OUT_MODULUS = 6
INTENT_C, TAG_C, ROLE_C = 0.7, 1.0, 1.0
# The share of untagged tokens to train on, among words that never have a tag.
UNTAGGED_SAMPLE_RATE = 0.2
WORKER_COUNT = 2
CHUNK_SIZE = 500

Mask = NDArray[np.bool_]
Indexes = NDArray[np.intp]


def is_held_out(example: Example) -> bool:
    return crc32(example.template.text.encode()) % HELD_OUT_MODULUS == 0


def fit_scales(scores: Sequence[Matrix], targets: Indexes) -> Matrix:
    """Return the multipliers of `scores` that minimize the log loss of their sum."""
    stacked = np.stack(scores, axis=-1).astype(np.float64)

    def compute_loss(scales: NDArray[np.float64]) -> float:
        log_probabilities = special.log_softmax(stacked @ scales, axis=1)
        return float(-log_probabilities[np.arange(len(targets)), targets].mean())

    return np.asarray(optimize.minimize(compute_loss, np.full(len(scores), 3.0)).x, np.float32)


def fit_linear(
    rows: Iterable[tuple[set[str], str, bool]], penalty: float
) -> tuple[LinearModel, LinearModel]:
    """Fit on (features, label, is held out). Return the final model and the calibration model."""
    hashed = [(hash_features(features), label, held_out) for features, label, held_out in rows]
    row_hashes, row_labels, row_flags = zip(*hashed, strict=True)
    hashes, columns, counts = np.unique(
        np.concatenate(row_hashes), return_inverse=True, return_counts=True
    )
    offsets = np.cumsum([0, *map(len, row_hashes)])
    idf = np.log(len(hashed) / counts).astype(np.float32) + 1
    matrix = sparse.csr_matrix((idf[columns], columns, offsets))
    is_kept = counts > 1
    matrix = normalize(matrix[:, is_kept])
    labels, targets = np.unique(row_labels, return_inverse=True)
    held_out = np.array(row_flags)
    # A label with few templates must not vanish from the calibration model.
    held_out &= np.isin(targets, targets[~held_out])

    def fit_rows(mask: Mask) -> LinearModel:
        svm = LinearSVC(C=penalty, dual=True, tol=0.1, random_state=0)
        svm.fit(matrix[mask], targets[mask])
        weights = np.ascontiguousarray(svm.coef_.T, np.float16)
        bias = svm.intercept_.astype(np.float32)
        return LinearModel(
            labels, hashes[is_kept], idf[is_kept], weights, bias, np.ones(1, np.float32)
        )

    partial = fit_rows(~held_out)
    scale = fit_scales(
        [matrix[held_out] @ partial.weights.astype(np.float32) + partial.bias], targets[held_out]
    )
    return replace(fit_rows(np.ones_like(held_out)), scale=scale), replace(partial, scale=scale)


def fit_intents(examples: Sequence[Example]) -> tuple[LinearModel, LinearModel]:
    rows = (
        (extract_intent_features(e.tokens, e.context), e.template.section, is_held_out(e))
        for e in examples
    )
    return fit_linear(rows, INTENT_C)


def fit_slots(examples: Sequence[Example]) -> tuple[LinearModel, LinearModel]:
    sampler = random.Random(0)
    tagged_shapes = {
        w.token.shape for e in examples for w in e.words if w.tag not in (NO_TAG, "title")
    }
    remedy_shapes = {w.token.shape for e in examples for w in e.words if w.tag in Remedy}
    tag_rows, role_rows = [], []
    for example in examples:
        tokens, held_out = example.tokens, is_held_out(example)
        intent = Intent(example.template.section)
        # The other templates do not tag their references, which no tool would use.
        if intent in (Intent.UNRELATED, Intent.HELP, Intent.HELP_FOLLOW_UP, Intent.UNDECIDED):
            continue
        has_remedy_tags = intent is Intent.SELECT or get_tool(intent) is ToolName.REPORT_PROBLEM
        for index, word in enumerate(example.words):
            if word.tag == NO_TAG and word.token.shape in remedy_shapes and not has_remedy_tags:
                continue
            is_informative = word.tag != NO_TAG or word.token.shape in tagged_shapes
            if not word.token.entity and (
                is_informative or sampler.random() < UNTAGGED_SAMPLE_RATE
            ):
                tag_rows.append((extract_tag_features(tokens, index), word.tag, held_out))
            # "Keep Dune" includes Dune in its own intent, and excludes it from any other.
            if word.tag != NO_TAG and intent is not Intent.KEEP:
                role_rows.append((extract_role_features(tokens, index), word.role, held_out))
    return fit_linear(tag_rows, TAG_C)[0], fit_linear(role_rows, ROLE_C)[0]


def generate_plain_examples() -> list[Example]:
    return list(generate_examples(0, augment=False))


def generate_augmented_examples() -> list[Example]:
    seeds = range(1, AUGMENTED_ROUNDS + 1)
    return [example for seed in seeds for example in generate_examples(seed, augment=True)]


def train_intent_models() -> tuple[LinearModel, LinearModel]:
    return fit_intents(generate_plain_examples() + generate_augmented_examples())


def train_slot_models() -> tuple[LinearModel, LinearModel]:
    return fit_slots(list(map(add_exclusion, generate_augmented_examples())))


def train_lexical_stage(directory: Path, executor: Executor) -> LinearModel:
    """Save the lexical models, and return the intent model that has not seen held-out templates."""
    intent_future = executor.submit(train_intent_models)
    tags, roles = executor.submit(train_slot_models).result()
    intents, calibration_intents = intent_future.result()
    artifacts.save_models(directory, "lexical", {"intents": intents, "tags": tags, "roles": roles})
    return calibration_intents


def embed_chunk(texts: Sequence[str]) -> list[NDArray[np.float16]]:
    """Half precision halves what the processes hold and exchange."""
    return [states.astype(np.float16) for states in embed_tokens(texts)]


def train_models(directory: Path, executor: Executor) -> None:
    """The lexical stage is saved first and answers messages until the semantic stage is ready."""
    lexical = train_lexical_stage(directory, executor)
    embeddings.download_encoder()
    examples = generate_plain_examples()
    texts = [build_encoder_text(example.tokens) for example in examples]
    unique_texts = list(dict.fromkeys(texts))
    chunks = executor.map(embed_chunk, batched(unique_texts, CHUNK_SIZE, strict=False))
    states = dict(zip(unique_texts, chain.from_iterable(chunks), strict=True))
    targets = lexical.labels.searchsorted([example.template.section for example in examples])
    held_out = np.array([is_held_out(example) for example in examples])

    def submit_fit(indexes: Indexes) -> Future[PoolingNetwork]:
        inputs = [states[texts[index]] for index in indexes]
        contexts = [examples[index].context for index in indexes]
        return executor.submit(fit_network, inputs, contexts, targets[indexes], len(lexical.labels))

    partial_future = submit_fit(np.flatnonzero(~held_out))
    final_future = submit_fit(np.arange(len(examples)))
    partial = partial_future.result()
    scores: Matrix = np.array(
        [
            (
                lexical.compute_scores(extract_intent_features(example.tokens, example.context)),
                partial.compute_scores(states[text], example.context),
            )
            for example, text in zip(examples, texts, strict=True)
            if is_held_out(example)
        ]
    )
    calibration = Calibration(fit_scales([scores[:, 0], scores[:, 1]], targets[held_out]))
    network = final_future.result()
    artifacts.save_models(directory, "semantic", {"network": network, "calibration": calibration})


def main(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / "training.lock").open("w") as lock:
        # Of the processes that start together, the first trains and the others find its files.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not ((models := artifacts.load_models(directory)) and models.classifier.semantic):
            with ProcessPoolExecutor(
                WORKER_COUNT, initializer=threadpool_limits, initargs=(1,)
            ) as pool:
                train_models(directory, pool)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
