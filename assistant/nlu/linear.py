"""A linear classifier over named features, as applied. training.py fits it."""

from collections.abc import Iterable
from dataclasses import dataclass
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]


def hash_features(features: Iterable[str]) -> NDArray[np.uint32]:
    return np.fromiter({crc32(feature.encode()) for feature in features}, np.uint32)


def compute_softmax(scores: Matrix) -> Matrix:
    exponentials = np.exp(scores - scores.max(axis=-1, keepdims=True))
    probabilities: Matrix = exponentials / exponentials.sum(axis=-1, keepdims=True)
    return probabilities


@dataclass(frozen=True)
class LinearModel:
    labels: NDArray[np.str_]
    # Sorted. `idf` and `weights` have a row for each.
    feature_hashes: NDArray[np.uint32]
    idf: Matrix
    # Half precision halves the memory of each worker.
    weights: NDArray[np.float16]
    bias: Matrix
    # Multiplies the scores so that their softmax is calibrated.
    scale: Matrix

    def compute_scores(self, features: Iterable[str]) -> Matrix:
        hashes = hash_features(features)
        rows = self.feature_hashes.searchsorted(hashes) % len(self.feature_hashes)
        rows = rows[self.feature_hashes[rows] == hashes]
        values = self.idf[rows]
        scores: Matrix = values @ self.weights[rows] / max(np.linalg.norm(values), 1) + self.bias
        return scores

    def predict(self, features: Iterable[str]) -> dict[str, float]:
        probabilities = compute_softmax(self.compute_scores(features) * self.scale)
        return dict(zip(self.labels.tolist(), probabilities.tolist(), strict=True))
