"""Encoders other than BERT and RoBERTa, compared with the library's outputs for one text at a time."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForMaskedLM, AutoModelForSequenceClassification

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.keywords.salience import compute_attributions
from blindrun_baselines.neural.adaptation import adapt_encoder
from blindrun_baselines.neural.finetuning import create_finetuning_schedule, predict_probabilities, train_classifier
from blindrun_baselines.neural.transformer import load_transformer
from blindrun_baselines.systems.debias import Debias
from blindrun_baselines.systems.encoder_ridge import House
from blindrun_baselines.systems.finetune import Finetune
from tests.support.tiny_models import LIBRARY_FAMILIES, generate_texts

pytestmark = pytest.mark.usefixtures("float32_precision")
for_each_family = pytest.mark.parametrize("family", LIBRARY_FAMILIES)

TEXTS = ["so very rude today .", "", "kind", "the reply was warm , again and again"]
ROWS = np.arange(len(TEXTS))
ENGLISH, SHOTS = generate_texts(32), generate_texts(20, lang="de", shot=True)
TRAINING = (ENGLISH[0] + SHOTS[0], ENGLISH[1] + SHOTS[1])


def assert_close(actual, expected):
    torch.testing.assert_close(actual.cpu(), expected, atol=1e-4, rtol=0)


@for_each_family
def test_trained_classifier_matches_library_logits(get_tiny_model, family):
    model = get_tiny_model(family, is_classifier=True)
    network = load_transformer(model, 2, max_tokens=32, use_pretrained_classifier=True)
    ids, reference = network.tokenise(TEXTS), AutoModelForSequenceClassification.from_pretrained(model)
    assert_close(network(ids, ROWS), torch.cat([reference(row[None]).logits for row in ids]))


@for_each_family
def test_masked_lm_logits_states_and_attention_match_library(get_tiny_model, family):
    network = load_transformer(get_tiny_model(family), 2, max_tokens=32, mean_pooled=True)
    reference = AutoModelForMaskedLM.from_pretrained(get_tiny_model(family), attn_implementation="eager")
    ids = network.tokenise(TEXTS)
    masks = [row % 2 == 0 for row in ids]
    expected = torch.cat([reference(row[None]).logits[0, mask] for row, mask in zip(ids, masks, strict=True)])
    assert_close(network.compute_masked_lm_logits(ids, ROWS, masks), expected)
    outputs = [reference.base_model(row[None], output_attentions=True) for row in ids]
    assert_close(network.compute_mean_states(ids, ROWS), torch.cat([output[0].mean(1) for output in outputs]))
    for row, attention, output in zip(ids, network.compute_last_attention(ids, ROWS), outputs, strict=True):
        assert_close(attention[: len(row), : len(row)], output.attentions[-1][0].sum(0))


@for_each_family
def test_trained_weights_restore_network_loaded_with_another_seed(get_tiny_model, family):
    network, restored = (load_transformer(get_tiny_model(family), 3, max_tokens=32, seed=seed) for seed in (0, 1))
    ids, targets = network.tokenise(ENGLISH[0]), [int(label) for label in ENGLISH[1]]
    history = train_classifier(network, ids, targets, create_finetuning_schedule(3, 16, 5e-3), seed=0)
    assert history[-1] < history[0]
    weights = network.get_trained_weights()
    assert not any(".embeddings." in name for name in weights)
    restored.set_weights(weights)
    np.testing.assert_array_equal(predict_probabilities(restored, ids), predict_probabilities(network, ids))


def test_lower_layers_are_frozen_and_have_no_dropout(get_tiny_model):
    network = load_transformer(get_tiny_model("distilbert"), 2, max_tokens=32)
    network.freeze_below(1)
    layers = network.train().body.transformer.layer
    assert [layer.training for layer in layers] == [False, True]
    assert [{weight.requires_grad for weight in layer.parameters()} for layer in layers] == [{False}, {True}]


def test_checkpoint_output_layer_is_replaced(get_tiny_model):
    model = get_tiny_model("modernbert", is_classifier=True)
    stored = AutoModelForSequenceClassification.from_pretrained(model).classifier.weight
    assert not torch.equal(load_transformer(model, 2, max_tokens=32).checkpoint.classifier.weight.cpu(), stored)
    assert load_transformer(model, 5, max_tokens=32).checkpoint.classifier.out_features == 5


def test_attributions_sum_to_probability_difference(get_tiny_model):
    network = load_transformer(get_tiny_model("electra", is_classifier=True), 2, max_tokens=32)
    ids, baseline = network.tokenise(["so very rude", "[PAD] [PAD] [PAD]"])
    probabilities = predict_probabilities(network, [ids, baseline])[:, 1]
    [attributions] = compute_attributions(network, [ids], 1, 32)
    assert attributions.sum() == pytest.approx(-np.diff(probabilities)[0], rel=0.02)


@pytest.mark.parametrize(
    "system",
    [
        lambda model: Finetune(model=model, variant="ma-ss", shot_layers=1, epochs=1, shot_epochs=1),
        lambda model: Finetune(model=model, variant="zs-mlm", epochs=1, shot_epochs=1),
        lambda model: Debias(model=model, strategy="v3", epochs=1, fit_epochs=1),
        lambda model: House(model=model, layers=1, epochs=2),
    ],
    ids=["ma-ss", "zs-mlm", "debias", "house"],
)
def test_saved_system_predicts_same_scores(get_tiny_model, system, tmp_path):
    trained = system(get_tiny_model("modernbert")).fit(*TRAINING)
    trained.save(tmp_path)
    loaded = type(trained).load(tmp_path)
    np.testing.assert_array_equal(loaded.predict_scores(SHOTS[0]), trained.predict_scores(SHOTS[0]))


@pytest.mark.parametrize("family", ["modernbert", "albert"])
def test_adaptation_learns_placeholder_tokens(get_tiny_model, family):
    settings = {"max_tokens": 32, "epochs": 1, "batch_size": 8, "learning_rate": 0.01, "seed": 0}
    encoder = adapt_encoder(get_tiny_model(family), ["@user is kind #today"] * 8, **settings)
    first, second = encoder.embed(["@user is kind", "#today is kind"])
    assert not np.allclose(first, second)


@pytest.mark.parametrize("variant", ["ss", "zs-mlm"])
def test_variant_without_masked_lm_head_is_rejected(get_tiny_model, variant):
    with pytest.raises(BaselineError, match="has no masked-LM head"):
        Finetune(model=get_tiny_model("electra", is_classifier=True), variant=variant).fit(*TRAINING)


def test_attention_of_model_without_weights_is_rejected(get_tiny_model):
    network = load_transformer(get_tiny_model("fnet"), 2, max_tokens=32)
    with pytest.raises(BaselineError, match="no token-to-token attention weights"):
        network.compute_last_attention(network.tokenise(TEXTS), ROWS)


def test_long_text_is_truncated_to_positions_after_padding_index(get_tiny_model):
    network = load_transformer(get_tiny_model("mpnet"), 2, max_tokens=1000)
    [ids] = network.tokenise(["very " * 200])
    assert len(ids) == 62
    assert predict_probabilities(network, [ids]).shape == (1, 2)
