import numpy as np
import pytest

from assistant.help import encoder

QUESTION = "how much is delivery"
PASSAGES = ["Kargo ücreti 40 TL'dir.", "We are closed on Sundays and on public holidays."]


@pytest.fixture(autouse=True, scope="module")
def model():
    encoder.install_model()


@pytest.fixture
def cache_directory(monkeypatch, tmp_path):
    """An empty cache directory, in a process that has already mapped the layers."""
    encoder._load_layers()
    monkeypatch.setattr(encoder, "_get_directory", lambda: tmp_path)
    return tmp_path


def test_quantized_embedding_matches_the_float32_embedding(monkeypatch):
    quantized = encoder.embed_question(QUESTION)
    monkeypatch.setattr(encoder, "_load_layers", dict)
    assert 0.999 < quantized @ encoder.embed_question(QUESTION) < 1


def test_question_is_closest_to_its_answer_in_another_language():
    answer, other = encoder.embed_with_cache(PASSAGES, []) @ encoder.embed_question(QUESTION)
    assert answer > other


def test_embedding_does_not_depend_on_the_batch(cache_directory):
    vector = encoder.embed_with_cache(PASSAGES, [QUESTION])[-1]
    np.testing.assert_allclose(vector, encoder.embed_question(QUESTION), atol=1e-5)


def test_embed_question_keeps_the_end_of_a_long_question():
    text = "so " * encoder.MAX_QUESTION_SUBWORDS + QUESTION
    assert np.array_equal(encoder.embed_question(f"hello {text}"), encoder.embed_question(text))


def test_embed_with_cache_replaces_a_truncated_file_and_then_reads_it(cache_directory, monkeypatch):
    expected = encoder.embed_with_cache(PASSAGES, [])
    [path] = (path for path in cache_directory.iterdir() if path.name != "lock")
    path.write_bytes(path.read_bytes()[:100])
    np.testing.assert_allclose(encoder.embed_with_cache(PASSAGES, []), expected)
    monkeypatch.delattr(encoder, "_embed_sequences")
    np.testing.assert_allclose(encoder.embed_with_cache(PASSAGES, []), expected)


def test_install_model_logs_a_failed_download(cache_directory, monkeypatch, caplog):
    def fail_download(*_args, **_kwargs):
        raise OSError

    monkeypatch.setattr(encoder, "hf_hub_download", fail_download)
    encoder.install_model()
    assert not encoder.is_installed()
    assert "help search is lexical only" in caplog.text
