import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.neural.encoder import Encoder
from blindrun_baselines.reuse import cache_per_text, cache_stage, reusing
from tests.support.tiny_models import generate_texts


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_embeddings_match_sentence_transformers(tiny_bert, monkeypatch, precision):
    monkeypatch.setenv("BLINDRUN_PRECISION", precision)
    texts = [*generate_texts(150)[0], "", " very " * 200]
    actual = Encoder(tiny_bert).embed(texts)
    expected = SentenceTransformer(tiny_bert).encode(texts, normalize_embeddings=True)
    assert ((actual * expected).sum(1) / np.linalg.norm(actual, axis=1)).min() > 0.995


@pytest.mark.parametrize(("model", "lengths"), [("tiny_gpt2", [2, 1, 64, 1]), ("tiny_roberta", [4, 2, 62, 3])])
def test_empty_overlong_and_surrogate_texts_have_token_states(request, model, lengths):
    states = Encoder(request.getfixturevalue(model)).encode_tokens(["so rude", "", "very " * 200, "\ud83d"])
    assert [tuple(text_states.shape) for text_states in states] == [(length, 32) for length in lengths]


def test_error_names_missing_model(tmp_path):
    with pytest.raises(BaselineError, match=r"Cannot load the model .*nowhere"):
        Encoder(str(tmp_path / "nowhere")).embed(["a"])


def test_text_is_encoded_once_inside_reusing():
    computed_texts = []

    def compute(texts):
        computed_texts.extend(texts)
        return [np.array(len(text)) for text in texts]

    with reusing():
        assert cache_per_text("k", ["a", "bb", "a"], compute) == [1, 2, 1]
        with reusing():
            assert cache_per_text("k", ["ccc", "bb"], compute) == [3, 2]
        cache_per_text("other", ["a"], compute)
    cache_per_text("k", ["bb"], compute)
    assert computed_texts == ["a", "bb", "ccc", "a", "bb"]


def test_stage_is_cached_on_disk_across_blocks(tmp_path):
    for value in (1, 2):
        with reusing(tmp_path):
            assert cache_stage("key", lambda value=value: value) == 1
    assert cache_stage("key", lambda: 3) == 3
