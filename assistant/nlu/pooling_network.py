"""A one-layer network over the encoder's subword states, with max and mean pooling.

Max pooling finds the few words that make the request in a long message; a sentence embedding
averages them away.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from assistant.dialogue.state import DialogueContext
from assistant.nlu.linear import Matrix, compute_softmax

CONTEXT_INDEXES = {context: index for index, context in enumerate(DialogueContext)}
HIDDEN_SIZE = 512
EPOCH_COUNT = 8
BATCH_SIZE = 64
LEARNING_RATE = 2e-3
WARMUP_STEPS = 50
WEIGHT_DECAY = 0.05
INPUT_DROPOUT, POOLED_DROPOUT = 0.25, 0.3
LABEL_SMOOTHING = 0.1


# A row for each subword, in half or single precision.
type States = NDArray[np.floating]


@dataclass(frozen=True)
class PoolingNetwork:
    # Of the input states.
    mean: Matrix
    deviation: Matrix
    hidden_weights: Matrix
    # A row for each context.
    hidden_biases: Matrix
    output_weights: Matrix

    def compute_scores(self, states: States, context: DialogueContext) -> Matrix:
        inputs = (states - self.mean) / self.deviation
        hidden = np.maximum(
            inputs @ self.hidden_weights + self.hidden_biases[CONTEXT_INDEXES[context]], 0
        )
        scores: Matrix = (
            np.concatenate([hidden.max(axis=0), hidden.mean(axis=0)]) @ self.output_weights
        )
        return scores

    def compute_gradients(
        self,
        states: Sequence[States],
        contexts: Matrix,
        targets: Matrix,
        generator: np.random.Generator,
    ) -> list[Matrix]:
        """Return the cross-entropy gradients of the three weight matrices, with dropout.

        `contexts` and `targets` have a row of probabilities for each example.
        """

        def draw_dropout_mask(shape: tuple[int, ...], rate: float) -> Matrix:
            is_kept = generator.integers(256, size=shape, dtype=np.uint8) >= rate * 256
            return is_kept * np.float32(1 / (1 - rate))

        lengths = np.array([len(matrix) for matrix in states])
        owners = np.repeat(np.arange(len(states)), lengths)
        inputs = (np.concatenate(states) - self.mean) / self.deviation
        inputs *= draw_dropout_mask(inputs.shape, INPUT_DROPOUT)
        hidden = np.maximum(
            inputs @ self.hidden_weights + (contexts @ self.hidden_biases)[owners], 0
        )
        parts = np.split(hidden, np.cumsum(lengths[:-1]))
        maxima = np.array([part.max(axis=0) for part in parts])
        pooled = np.hstack([maxima, np.array([part.mean(axis=0) for part in parts])])
        mask = draw_dropout_mask(pooled.shape, POOLED_DROPOUT)
        pooled *= mask
        probabilities = compute_softmax(pooled @ self.output_weights)

        score_gradient = (probabilities - targets) / len(states)
        max_gradient, mean_gradient = np.hsplit(score_gradient @ self.output_weights.T * mask, 2)
        mean_gradient /= lengths[:, None]
        hidden_gradient = (hidden == maxima[owners]) * max_gradient[owners] + mean_gradient[owners]
        hidden_gradient *= hidden > 0
        return [
            inputs.T @ hidden_gradient,
            contexts[owners].T @ hidden_gradient,
            pooled.T @ score_gradient,
        ]


def fit_network(
    states: Sequence[States],
    contexts: Sequence[DialogueContext],
    targets: NDArray[np.intp],
    label_count: int,
) -> PoolingNetwork:
    """Train with AdamW and a linearly decaying learning rate."""
    generator = np.random.default_rng(0)
    sample = np.concatenate(states[::7], dtype=np.float32)
    width = sample.shape[1]
    parameters = [
        generator.standard_normal((width, HIDDEN_SIZE), np.float32) * 0.5 / width**0.5,
        np.zeros((len(DialogueContext), HIDDEN_SIZE), np.float32),
        np.zeros((2 * HIDDEN_SIZE, label_count), np.float32),
    ]
    network = PoolingNetwork(sample.mean(axis=0), sample.std(axis=0), *parameters)
    context_rows = np.eye(len(DialogueContext), dtype=np.float32)[
        [CONTEXT_INDEXES[c] for c in contexts]
    ]
    target_rows = np.eye(label_count, dtype=np.float32)[targets] * (1 - LABEL_SMOOTHING)
    target_rows += LABEL_SMOOTHING / label_count
    moments = [(np.zeros_like(parameter), np.zeros_like(parameter)) for parameter in parameters]
    batches = [
        batch
        for _ in range(EPOCH_COUNT)
        for batch in np.array_split(
            generator.permutation(len(states)), len(states) // BATCH_SIZE + 1
        )
    ]
    for step, batch in enumerate(batches, 1):
        batch_states = [states[index] for index in batch.tolist()]
        gradients = network.compute_gradients(
            batch_states, context_rows[batch], target_rows[batch], generator
        )
        rate = LEARNING_RATE * (1 - step / len(batches)) * min(1, step / WARMUP_STEPS)
        for parameter, gradient, (first, second) in zip(
            parameters, gradients, moments, strict=True
        ):
            first += 0.1 * (gradient - first)
            second += 0.01 * (gradient * gradient - second)
            parameter *= 1 - rate * WEIGHT_DECAY
            parameter -= rate * first / (np.sqrt(second / (1 - 0.99**step)) + 1e-8)
    return network
