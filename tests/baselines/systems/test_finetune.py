from dataclasses import replace

import numpy as np
import pytest
import torch

from blindrun_baselines.augment import LabelledText
from blindrun_baselines.augment.mixup import Mixag, Mixup
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.reuse import reusing
from blindrun_baselines.systems.finetune import Finetune
from blindrun_baselines.texts import Text
from tests.support.tiny_models import generate_texts

ENGLISH, SHOTS = generate_texts(96), generate_texts(32, lang="de", shot=True)
TRAINING = (ENGLISH[0] + SHOTS[0], ENGLISH[1] + SHOTS[1])


@pytest.fixture(scope="module")
def system(tiny_bert, tmp_path_factory):
    directory = tmp_path_factory.mktemp("resources")
    (directory / "hurtlex").write_text("grob\n")
    (directory / "wordnet").write_text("grob, fies\nnett, lieb\n")
    learning_rates = {"learning_rate": 5e-3, "shot_learning_rate": 5e-3}
    with reusing(directory / "stages"):
        yield Finetune(
            model=tiny_bert, resources=str(directory), epochs=5, batch_size=16, shot_epochs=6, **learning_rates
        )


def compute_accuracy(model, lang):
    texts, labels = generate_texts(60, lang=lang, seed=1)
    return np.mean(np.array(model.predict(texts)) == labels)


@pytest.mark.parametrize("variant", ["fs", "ss-hl", "mu-ss", "mma", "eda"])
def test_variant_learns_language_from_shots(system, variant):
    assert compute_accuracy(replace(system, variant=variant).fit(*TRAINING), "de") >= 0.8


@pytest.mark.parametrize("variant", ["zs", "zs-mlm"])
def test_zero_shot_ignores_shot_labels(system, variant):
    flipped = ENGLISH[1] + [str(1 - int(label)) for label in SHOTS[1]]
    first, second = (replace(system, variant=variant).fit(TRAINING[0], labels) for labels in (TRAINING[1], flipped))
    np.testing.assert_array_equal(first.predict_scores(SHOTS[0]), second.predict_scores(SHOTS[0]))
    assert compute_accuracy(first, "en") >= 0.9
    assert bool(first.weight_deltas_) == (variant == "zs-mlm")


def test_shots_do_not_affect_other_languages(system):
    turkish = [Text(text, lang="tr") for text in SHOTS[0]]
    german_only = replace(system).fit(*TRAINING)
    bilingual = replace(system).fit(turkish + TRAINING[0], SHOTS[1][::-1] + TRAINING[1])
    np.testing.assert_array_equal(german_only.predict_scores(SHOTS[0]), bilingual.predict_scores(SHOTS[0]))
    assert bilingual.predict(turkish) != bilingual.predict(SHOTS[0])
    zero_shot = replace(system, variant="zs").fit(*TRAINING)
    np.testing.assert_array_equal(bilingual.predict_scores(ENGLISH[0]), zero_shot.predict_scores(ENGLISH[0]))


def test_shot_layers_limits_training_to_top_layers(system):
    model = replace(system, shot_layers=1).fit(*TRAINING)
    assert any(".layer.1." in name for name in model.weight_deltas_["de"])
    assert not any(".layer.0." in name for name in model.weight_deltas_["de"])
    assert compute_accuracy(model, "de") > compute_accuracy(replace(system, variant="zs").fit(*TRAINING), "de")


def test_base_reuses_saved_first_stage(system, tmp_path):
    first = replace(system, variant="zs").fit(*TRAINING)
    first.save(tmp_path)
    second = replace(system, base=str(tmp_path), epochs=1, seed=5).fit(*SHOTS)
    assert first.weights_
    assert all(torch.equal(second.weights_[name], weight) for name, weight in first.weights_.items())
    with pytest.raises(BaselineError, match="Use the same"):
        replace(system, base=str(tmp_path)).fit(SHOTS[0][:2], ["x", "y"])


def test_zero_epochs_trains_only_on_shots(system):
    first, second = (replace(system, epochs=0).fit(*data) for data in (TRAINING, SHOTS))
    np.testing.assert_array_equal(first.predict_scores(SHOTS[0]), second.predict_scores(SHOTS[0]))
    with pytest.raises(BaselineError, match="no shots"):
        replace(system, epochs=0).fit(*ENGLISH)


@pytest.mark.parametrize("data", [TRAINING, ENGLISH], ids=["shots", "no shots"])
def test_custom_augmenter_output_is_trained_on(system, tmp_path, data):
    (tmp_path / "augmenter.py").write_text(
        "def flip_labels(examples, context):\n"
        "    return [(text, str(1 - int(label))) for text, label in examples] * 3\n"
    )
    model = replace(system, augmenter=f"{tmp_path}/augmenter.py:flip_labels").fit(*data)
    assert compute_accuracy(model, data[0][-1].lang) < 0.35


@pytest.mark.parametrize(
    ("variant", "expected_count"),
    {"fs": 0, "ss": 10, "ss-hl": 10, "eda": 10, "mu": 5, "mmu": 5, "ma": 9, "mma": 9, "mu-ss": 20, "ma-ss": 29}.items(),
)
def test_variant_adds_expected_number_of_texts(system, variant, expected_count):
    shots = {lang: list(map(LabelledText, *generate_texts(10, lang=lang), strict=True)) for lang in ("en", "de")}
    model = replace(system, variant=variant)
    model.classes_ = ["0", "1"]
    assert len(model._augment(shots)["de"]) == 10 + expected_count


def test_options_are_passed_to_augmenters(system):
    (mixag,) = replace(
        system, variant="mma", angle=0.25, pairs="nearest", rounds=3, embeddings="other"
    )._create_augmenters()
    assert mixag == Mixag(embeddings="other", angle=0.25, nearest=True, rounds=3, multilingual=True)
    ssmba, mixup = replace(system, variant="mu-ss")._create_augmenters()
    assert ssmba.lexicon is None
    assert mixup == Mixup(embeddings=system.model)
    assert replace(system, variant="ss-hl")._create_augmenters()[0].lexicon("de") == {"grob"}


def test_text_is_predicted_by_model_of_its_language(system):
    model = replace(system).fit(*TRAINING)
    for texts in ([Text(text, lang="DE") for text in SHOTS[0]], [" ".join(text.split()) for text in SHOTS[0]]):
        np.testing.assert_array_equal(model.predict_scores(texts), model.predict_scores(SHOTS[0]))
    model.weight_deltas_["tr"] = {}
    with pytest.raises(BaselineError, match="has no `lang`"):
        model.predict(["grob"])


def test_augmenter_cannot_modify_first_stage_model(system, tmp_path):
    (tmp_path / "augmenter.py").write_text(
        "def corrupt_model(examples, context):\n"
        "    context.pretrained().body.embeddings.LayerNorm.weight.data.zero_()\n"
        "    return []\n"
    )
    model = replace(system, augmenter=f"{tmp_path}/augmenter.py:corrupt_model", seed=9).fit(*TRAINING)
    assert compute_accuracy(model, "en") >= 0.9


def test_zero_shot_without_first_stage_is_rejected(system):
    with pytest.raises(BaselineError, match="needs epochs"):
        replace(system, variant="zs").fit(*SHOTS)
