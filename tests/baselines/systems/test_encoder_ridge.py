import numpy as np
import pytest

from blindrun_baselines.neural.encoder import Encoder
from blindrun_baselines.reuse import reusing
from blindrun_baselines.systems.encoder_ridge import House
from blindrun_baselines.texts import Text
from tests.support.tiny_models import generate_texts

ENGLISH = generate_texts(96)
SHOTS = generate_texts(80, lang="de", shot=True)
GERMAN = generate_texts(60, lang="de", seed=1)


@pytest.fixture(scope="module")
def fit_system(tiny_bert, tmp_path_factory):
    def fit_with_shots(texts, labels, epochs=4):
        system = House(model=tiny_bert, epochs=epochs, batch_size=16, learning_rate=5e-3, ridge=0.1)
        return system.fit(ENGLISH[0] + texts, ENGLISH[1] + labels)

    with reusing(tmp_path_factory.mktemp("stages")):
        yield fit_with_shots


def compute_accuracy(model, texts, labels):
    return np.mean(np.array(model.predict(texts)) == labels)


def test_shots_improve_target_language_accuracy(fit_system):
    zero_shot = fit_system([], [])
    assert compute_accuracy(zero_shot, *generate_texts(60, seed=1)) >= 0.9
    assert compute_accuracy(fit_system(*SHOTS), *GERMAN) >= max(0.85, compute_accuracy(zero_shot, *GERMAN) + 0.1)


def test_scores_do_not_depend_on_other_test_texts(fit_system):
    model = fit_system(*SHOTS)
    np.testing.assert_allclose(model.predict_scores(GERMAN[0][:1]), model.predict_scores(GERMAN[0])[:1], atol=0.02)


def test_each_domain_has_its_own_threshold(fit_system):
    texts = [Text(text, domain=f"d{label}") for text, label in zip(*SHOTS, strict=True)]
    assert fit_system(texts, SHOTS[1]).predict([Text("a post", lang="de", domain=name) for name in ("d0", "d1")]) == [
        "0",
        "1",
    ]


def test_too_few_shots_are_added_to_training_texts(fit_system):
    model = fit_system(SHOTS[0][:3], SHOTS[1][:3])
    assert model.ridge_ is None
    assert compute_accuracy(model, *ENGLISH) >= 0.9


def test_frozen_encoder_learns_from_shots_or_else_from_training_texts(fit_system):
    assert compute_accuracy(fit_system(*SHOTS, epochs=0), *GERMAN) >= 0.8
    assert compute_accuracy(fit_system([], [], epochs=0), *generate_texts(60, seed=1)) >= 0.8


def test_language_with_one_label_is_not_centred_on_its_own_mean(fit_system):
    texts = [Text(text, lang="nl") for text, label in zip(*SHOTS, strict=True) if label == "1"]
    model = fit_system(SHOTS[0] + texts, SHOTS[1] + ["1"] * len(texts), epochs=0)
    assert list(model.language_means_) == ["de"]


def test_max_layers_truncates_only_a_deeper_encoder(tiny_bert):
    full, truncated, unchanged = (Encoder(tiny_bert, max_layers=count).embed(GERMAN[0]) for count in (0, 1, 20))
    np.testing.assert_array_equal(full, unchanged)
    assert not np.allclose(full, truncated, atol=1e-3)
