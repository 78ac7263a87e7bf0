import numpy as np
import pytest

from assistant.dialogue.commands import Intent, ReferenceKind, Relation, Remedy
from assistant.dialogue.state import DialogueContext
from assistant.languages import LANGUAGES
from assistant.nlu import artifacts
from assistant.nlu.examples import NO_TAG, generate_examples
from assistant.nlu.pooling_network import fit_network
from assistant.nlu.training import fit_linear, fit_scales

VALUE_TAGS = {"quantity", "keep", "description", "amount", "over", "under"}
DATE_TAGS = {"date", "ago", "today", "yesterday"}


@pytest.fixture(scope="module")
def examples():
    return list(generate_examples(1, augment=True))


@pytest.fixture
def linear_model():
    rows = [
        ({f"word {label}", "shared"}, label, index == 0) for label in "abc" for index in range(4)
    ]
    return fit_linear(rows, 1)[0]


@pytest.mark.parametrize("language", LANGUAGES, ids=lambda language: language.code)
def test_every_language_has_examples_of_every_intent(examples, language):
    sections = {e.template.section for e in examples if e.template.language == language.code}
    assert sections == set(Intent)


def test_examples_use_only_known_tags(examples):
    tags = {word.tag for example in examples for word in example.words}
    assert tags <= {NO_TAG, *ReferenceKind, *Relation, *Remedy, *VALUE_TAGS, *DATE_TAGS}


def test_fit_scales_matches_confidence_to_accuracy():
    scores = np.tile(np.float32([1, 0]), (10, 1))
    [scale] = fit_scales([scores], np.array([0] * 8 + [1] * 2))
    assert 1 / (1 + np.exp(-scale)) == pytest.approx(0.8, abs=0.001)


def test_linear_model_ignores_unknown_features(linear_model):
    assert linear_model.predict({"word b", "unseen"}) == linear_model.predict({"word b"})
    assert linear_model.predict({"word b"})["b"] > 0.9


def test_network_finds_one_informative_token_among_noise():
    generator = np.random.default_rng(1)
    targets = generator.integers(3, size=2100)
    states = generator.standard_normal((2100, 6, 16), np.float32)
    states[np.arange(2100), generator.integers(6, size=2100), targets] += 6
    network = fit_network(list(states[100:]), [DialogueContext.START] * 2000, targets[100:], 3)
    predictions = [
        network.compute_scores(matrix, DialogueContext.START).argmax() for matrix in states[:100]
    ]
    assert np.mean(predictions == targets[:100]) > 0.95


def test_load_models_returns_the_lexical_stage_alone(tmp_path, linear_model):
    artifacts.save_models(
        tmp_path, "lexical", dict.fromkeys(("intents", "tags", "roles"), linear_model)
    )
    classifier = artifacts.load_models(tmp_path).classifier
    assert classifier.lexical.predict({"word a"}) == linear_model.predict({"word a"})
    assert classifier.semantic is None


def test_load_models_returns_none_for_a_missing_or_corrupt_file(tmp_path):
    assert artifacts.load_models(tmp_path) is None
    artifacts.get_stage_path(tmp_path, "lexical").write_bytes(b"PK\x03\x04 truncated")
    assert artifacts.load_models(tmp_path) is None
