"""Intent probabilities from a message's words, their encoder states and the dialogue context."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from assistant.dialogue.commands import Intent
from assistant.dialogue.state import DialogueContext
from assistant.nlu.linear import LinearModel, Matrix, compute_softmax
from assistant.nlu.pooling_network import PoolingNetwork
from assistant.nlu.tokenizer import PUNCTUATION, Token
from assistant.text.embeddings import embed_tokens

# Six letters hold a Turkish stem, and mostly its negation: "etmeyi", "istemi".
STEM_LENGTH = 6
# Longer messages state their own subject.
MAX_ELLIPTICAL_LENGTH = 10


def extract_intent_features(tokens: Sequence[Token], context: DialogueContext) -> set[str]:
    words = [token.shape for token in tokens if token.key not in PUNCTUATION]
    stems = ["^", *(word[:STEM_LENGTH] for word in words), "$"]
    features = {f"word {word}" for word in words} | {f"stem {stem}" for stem in stems}
    for gap in (1, 2, 3):
        features |= {f"{min(gap, 2)} {a} {b}" for a, b in zip(stems, stems[gap:], strict=False)}
    for word in words:
        padded = f" {word} " if word.isalpha() else ""
        features |= {padded[index : index + 4] for index in range(len(padded) - 3)}
    features.add(f"{context} length {min(len(words), MAX_ELLIPTICAL_LENGTH) // 2}")
    if len(words) <= MAX_ELLIPTICAL_LENGTH:
        features |= {f"{context} {stem}" for stem in stems}
        features.add(f"{context} {' '.join(stems)}")
    return features


def build_encoder_text(tokens: Sequence[Token]) -> str:
    return " ".join(token.text for token in tokens if token.key not in PUNCTUATION)


@dataclass(frozen=True)
class Calibration:
    # The multipliers of the lexical scores and of the network's.
    scales: Matrix


@dataclass(frozen=True)
class IntentClassifier:
    lexical: LinearModel
    # None until the encoder is downloaded and the examples are embedded.
    semantic: tuple[PoolingNetwork, Calibration] | None

    def classify_words(
        self, tokens: Sequence[Token], context: DialogueContext
    ) -> dict[Intent, float]:
        """Classify without the encoder, which takes a hundred times longer."""
        probabilities = self.lexical.predict(extract_intent_features(tokens, context))
        return {Intent(label): probability for label, probability in probabilities.items()}

    def classify(self, tokens: Sequence[Token], context: DialogueContext) -> dict[Intent, float]:
        return self.classify_by_model(tokens, context)[0]

    def classify_by_model(
        self, tokens: Sequence[Token], context: DialogueContext
    ) -> list[dict[Intent, float]]:
        """Return the ensemble's probabilities, followed by those of each model in it."""
        if not self.semantic:
            return [self.classify_words(tokens, context)]
        network, calibration = self.semantic
        [states] = embed_tokens([build_encoder_text(tokens)])
        lexical_scores = self.lexical.compute_scores(extract_intent_features(tokens, context))
        network_scores = network.compute_scores(states, context)
        scores = calibration.scales @ np.stack([lexical_scores, network_scores])
        intents = list(map(Intent, self.lexical.labels.tolist()))
        return [
            dict(zip(intents, compute_softmax(row).tolist(), strict=True))
            for row in (scores, lexical_scores * self.lexical.scale, network_scores)
        ]
