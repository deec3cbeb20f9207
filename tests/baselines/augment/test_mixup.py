import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun_baselines.augment import LabelledText
from blindrun_baselines.augment.mixup import Mixag, Mixup, compute_mixag_lambda, find_nearest_pairs, select_mixed_label
from blindrun_baselines.augment.vocabulary import EmbeddingVocabulary, load_vocabulary
from tests.support.tiny_models import WORDS

GERMAN_WORDS = {word for words in WORDS["de"].values() for word in words}


def compute_angle(first, second):
    return math.acos(float(torch.cosine_similarity(first, second, dim=0)))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 10**6), st.floats(0.05, 1), st.floats(0.01, 100))
def test_mixag_interpolation_is_at_theta_from_first_text(seed, angle_fraction, scale):
    first, second = torch.from_numpy(np.random.default_rng(seed).normal(size=(2, 5)) * [[scale], [1]])
    weight = Mixag(embeddings="", angle=angle_fraction).get_weight(first, second, None)
    interpolated = weight * first + (1 - weight) * second
    assert compute_angle(interpolated, first) == pytest.approx(angle_fraction * compute_angle(first, second), abs=1e-6)
    unnormalised = compute_mixag_lambda(first, second, angle_fraction) * first + second
    torch.testing.assert_close(interpolated, unnormalised * (1 - weight))


def test_mixag_handles_parallel_opposite_and_empty_texts():
    vector, zero_vector = torch.tensor([3.0, 4.0]), torch.zeros(2)
    assert compute_mixag_lambda(vector, 2 * vector, 0.5) == pytest.approx(2)
    assert compute_mixag_lambda(vector, vector, 0.25) == pytest.approx(3)
    assert compute_mixag_lambda(vector, -vector, 0.5) == pytest.approx(1)
    assert [
        Mixag(embeddings="").get_weight(*pair, None) for pair in [(vector, zero_vector), (zero_vector, vector)]
    ] == [1, 0]


def test_mixed_label_is_that_of_larger_weight():
    weights = (0.49, 0.5, 0.51)
    assert [select_mixed_label("none", "hate", weight, "hate") for weight in weights] == ["hate", "hate", "none"]
    assert [select_mixed_label("hate", "none", weight, "hate") for weight in weights] == ["none", "hate", "hate"]


@pytest.mark.parametrize(("angle", "expected_labels"), [(0.5, {"hate"}), (1 / 3, {"hate", "none"})])
@pytest.mark.parametrize("labels", [("hate", "none"), ("none", "hate")])
def test_mixag_label_does_not_depend_on_the_norms(tiny_bert, context, labels, angle, expected_labels):
    texts = [LabelledText("kind", labels[0]), LabelledText("rude nasty vile cruel so my", labels[1])]
    mixed = Mixag(embeddings=tiny_bert, angle=angle, rounds=2)(texts, replace(context, positive="hate"))
    assert {label for _, label in mixed} == expected_labels


def test_mixup_weight_follows_beta_distribution():
    rng = np.random.default_rng(0)
    weights = np.array([Mixup(embeddings="").get_weight(None, None, rng) for _ in range(4000)])
    assert weights.mean() == pytest.approx(0.5, abs=0.02)
    assert weights.var() == pytest.approx(1 / (4 * 1.4), abs=0.02)


@pytest.mark.parametrize("pool_size", [20, 60])
def test_mixup_pairs_each_text_at_most_once_per_round_without_repeats(pool_size):
    pairs = list(Mixup(embeddings="", rounds=4).generate_pairs(20, pool_size, np.random.default_rng(0)))
    assert len(pairs) == len(set(map(frozenset, pairs))) == 40
    assert all(i < 20 and i != j for i, j in pairs)
    assert max(Counter(np.ravel(pairs[:10])).values()) == 1


def test_mixag_pairs_one_text_with_all_others_per_round():
    pairs = list(Mixag(embeddings="", rounds=2).generate_pairs(6, 6, np.random.default_rng(0)))
    for round_pairs in (pairs[:5], pairs[5:]):
        (first,) = {i for i, _ in round_pairs}
        assert sorted([first, *(j for _, j in round_pairs)]) == list(range(6))
    assert pairs[0][0] != pairs[5][0]


@pytest.mark.parametrize("model", ["tiny_bert", "tiny_gpt2"])
def test_extreme_weight_reproduces_original_example(request, model, shots, context):
    mixed = Mixup(embeddings=request.getfixturevalue(model), beta=1e-5)(shots["en"], context)
    assert len(mixed) == 5
    assert set(mixed) <= set(shots["en"])


def test_equal_weights_take_words_from_both_texts(tiny_bert, context):
    texts = [LabelledText("kind gentle lovely warm the a", "0"), LabelledText("rude nasty vile cruel so my", "1")]
    ((text, _),) = Mixag(embeddings=tiny_bert)(texts, context)
    assert len(text.split()) == 6
    assert all(set(text.split()) & set(example.text.split()) for example in texts)


@pytest.mark.parametrize("mixer", [Mixup, Mixag])
@pytest.mark.parametrize("multilingual", [False, True])
def test_only_multilingual_mixers_use_other_languages(tiny_bert, shots, context, mixer, multilingual):
    mixed = mixer(embeddings=tiny_bert, multilingual=multilingual, rounds=4)(shots["en"], context)
    german_fraction = sum(bool(GERMAN_WORDS & set(text.split())) for text, _ in mixed) / len(mixed)
    assert german_fraction > 0.15 if multilingual else german_fraction < 0.1


def test_nearest_pairs_join_similar_texts(tiny_bert):
    vocabulary = load_vocabulary(tiny_bert)
    tokens = vocabulary.tokenise(["kind warm post", "rude vile reply", "warm kind my", "vile so rude"], 9)
    pairs = find_nearest_pairs(vocabulary, tokens, 4, 4, np.random.default_rng(0))
    assert sorted(pairs) == [(0, 2), (1, 3), (2, 0), (3, 1)]


def test_mixer_accepts_empty_texts_and_single_shot(tiny_bert, context):
    assert Mixag(embeddings=tiny_bert)([LabelledText("kind", "0")], context) == []
    assert Mixag(embeddings=tiny_bert)([LabelledText("", "1"), LabelledText("", "1")], context) == [("", "1")]


@pytest.mark.parametrize("dimensions", [3, 8, 64])
@pytest.mark.parametrize("weight", [0, 0.3, 0.5, 1])
def test_neighbour_search_matches_exhaustive_search(dimensions, weight, monkeypatch):
    monkeypatch.setenv("BLINDRUN_PRECISION", "float32")
    generator = torch.Generator().manual_seed(dimensions)
    table, pair = torch.randn(2000, dimensions, generator=generator), torch.randint(2000, (2, 50), generator=generator)
    interpolated = weight * table[pair[0]] + (1 - weight) * table[pair[1]]
    cosines = torch.cosine_similarity(interpolated[:, None], table, dim=-1)
    nearest_tokens = torch.cat(
        EmbeddingVocabulary(range(2000), table).find_nearest_tokens(pair.chunk(2, 1), [weight] * 2)
    )
    torch.testing.assert_close(cosines[torch.arange(50), nearest_tokens], cosines.max(1).values)
