"""The forward pass of a BERT encoder in NumPy.

States have a column for each subword, so that the weights multiply as they lie in their file.
Several texts can lie end to end: `mask` then keeps each one's attention to itself.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

HEAD_COUNT = 12

type Matrix = NDArray[np.float32]
# By their names in the model's file.
type Weights = Mapping[str, Matrix]


def look_up_inputs(weights: Weights, ids: NDArray[np.intp], positions: NDArray[np.intp]) -> Matrix:
    inputs = weights["embeddings.word_embeddings.weight"][ids]
    inputs += weights["embeddings.position_embeddings.weight"][positions]
    inputs += weights["embeddings.token_type_embeddings.weight"][0]
    return np.ascontiguousarray(inputs.T)


def run_layers(weights: Weights, inputs: Matrix, mask: Matrix | float, layer_count: int) -> Matrix:
    """`mask` is added to the attention scores."""
    states = _normalize_layer(weights, "embeddings", inputs)
    for index in range(layer_count):
        layer = f"encoder.layer.{index}"
        attended = _apply_attention(weights, f"{layer}.attention.self", states, mask)
        states += apply_linear(weights, f"{layer}.attention.output.dense", attended)
        states = _normalize_layer(weights, f"{layer}.attention.output", states)
        inner = apply_gelu(apply_linear(weights, f"{layer}.intermediate.dense", states))
        states += apply_linear(weights, f"{layer}.output.dense", inner)
        states = _normalize_layer(weights, f"{layer}.output", states)
    return states


def apply_linear(weights: Weights, name: str, states: Matrix) -> Matrix:
    result: Matrix = weights[f"{name}.weight"] @ states
    result += weights[f"{name}.bias"][:, None]
    return result


def apply_gelu(states: Matrix) -> Matrix:
    """The usual tanh approximation, which is several times quicker than erf."""
    gate = states * states
    gate *= 0.0356774
    gate += 0.7978846
    gate *= states
    result: Matrix = np.tanh(gate, out=gate)
    result += 1
    result *= states
    result *= 0.5
    return result


def _apply_attention(weights: Weights, name: str, states: Matrix, mask: Matrix | float) -> Matrix:
    query, key, value = (
        apply_linear(weights, f"{name}.{part}", states).reshape(HEAD_COUNT, -1, states.shape[1])
        for part in ("query", "key", "value")
    )
    scores = key.swapaxes(1, 2) @ (query * query.shape[1] ** -0.5) + mask
    scores = np.exp(scores - scores.max(axis=1, keepdims=True))
    mixed: Matrix = value @ scores / scores.sum(axis=1, keepdims=True)
    return mixed.reshape(states.shape)


def _normalize_layer(weights: Weights, name: str, states: Matrix) -> Matrix:
    states = states - states.mean(axis=0)
    states /= ((states * states).mean(axis=0) + 1e-12) ** 0.5
    states *= weights[f"{name}.LayerNorm.weight"][:, None]
    states += weights[f"{name}.LayerNorm.bias"][:, None]
    return states
