import shutil

import numpy as np
import pytest
import torch
from transformers import AutoModelForMaskedLM

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.neural.finetuning import create_finetuning_schedule, predict_probabilities, train_masked_lm
from blindrun_baselines.neural.hardware import get_device
from blindrun_baselines.neural.transformer import load_transformer
from tests.support.tiny_models import generate_texts

TEXTS = ["so very rude today .", "", "kind", "the reply was warm , again and again"]
ROWS = np.arange(len(TEXTS))


@pytest.fixture(autouse=True)
def use_float32(monkeypatch):
    monkeypatch.setenv("BLINDRUN_PRECISION", "float32")


@pytest.mark.parametrize("family", ["tiny_bert", "tiny_roberta"])
@pytest.mark.parametrize("mean_pooled", [False, True])
def test_outputs_match_transformers_library(request, family, mean_pooled):
    name = request.getfixturevalue(family)
    network = load_transformer(name, 2, max_tokens=32, mean_pooled=mean_pooled)
    reference = AutoModelForMaskedLM.from_pretrained(name)
    ids = network.tokenise(TEXTS)
    outputs = [reference(row[None], output_hidden_states=True) for row in ids]
    last_states = [output.hidden_states[-1][0] for output in outputs]
    pooled = torch.stack([states.mean(0) if mean_pooled else states[0] for states in last_states])
    torch.testing.assert_close(
        network(ids, ROWS).cpu(), network.classifier(pooled.to(get_device())).cpu(), atol=1e-4, rtol=0
    )
    logits = network.compute_masked_lm_logits(ids, ROWS, [row >= 0 for row in ids]).cpu()
    torch.testing.assert_close(logits, torch.cat([output.logits[0] for output in outputs]), atol=1e-4, rtol=0)


def test_training_attention_matches_inference_without_dropout(tiny_bert):
    network = load_transformer(tiny_bert, 2, max_tokens=32)
    ids = network.tokenise(TEXTS)
    expected = network(ids, ROWS)
    network.config.hidden_dropout_prob, network.config.attention_probs_dropout_prob = 0, 1e-9
    network.train().body.embeddings.eval()
    torch.testing.assert_close(network(ids, ROWS), expected, atol=1e-5, rtol=0)


def test_cached_lower_layer_states_give_same_scores(tiny_bert):
    network = load_transformer(tiny_bert, 2, max_tokens=32)
    ids = network.tokenise(TEXTS)
    np.testing.assert_allclose(
        predict_probabilities(network, network.precompute_inputs(ids, 1), 1),
        predict_probabilities(network, ids),
        atol=1e-6,
    )


def test_masked_lm_training_reduces_loss_and_keeps_classifier(tiny_bert):
    network = load_transformer(tiny_bert, 2, max_tokens=32)
    before = network.classifier.weight.clone()
    history = train_masked_lm(network, [*generate_texts(64)[0], ""], create_finetuning_schedule(6, 16, 1e-2), seed=0)
    assert history[-1] < 0.85 * history[0]
    assert torch.equal(network.classifier.weight, before)


def test_unsupported_model_type_is_rejected(tiny_gpt2):
    with pytest.raises(BaselineError, match="is a gpt2 model"):
        load_transformer(tiny_gpt2, 2, max_tokens=32)


def test_frozen_layers_run_from_token_ids_without_dropout(tiny_bert):
    network = load_transformer(tiny_bert, 2, max_tokens=32)
    ids = network.tokenise(TEXTS)
    stored = torch.cat(network.precompute_inputs(ids, 1))
    torch.testing.assert_close(network.train().run_layers(ids, ROWS, 1, 1)[0].cpu(), stored, atol=1e-5, rtol=0)
    assert network.training


@pytest.mark.parametrize(
    ("omitted_files", "message"), [("tokenizer*", "no tokenizer files"), ("*.safetensors", "Cannot load")]
)
def test_incomplete_model_directory_is_rejected(tiny_bert, tmp_path, omitted_files, message):
    shutil.copytree(tiny_bert, tmp_path / "model", ignore=shutil.ignore_patterns(omitted_files))
    if "safetensors" in omitted_files:
        (tmp_path / "model/model.safetensors").write_bytes(b"truncated")
    with pytest.raises(BaselineError, match=message):
        load_transformer(str(tmp_path / "model"), 2, max_tokens=32)
