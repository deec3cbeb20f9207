"""Steps do not wait for a GPU. The `meta` device substitutes for one, and a dispatch mode records blocking calls."""

import sys
from contextlib import nullcontext
from dataclasses import fields

import numpy as np
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AttentionMaskInterface

from blindrun_baselines.augment.vocabulary import EmbeddingVocabulary
from blindrun_baselines.keywords.attention import build_attention_graph
from blindrun_baselines.keywords.salience import compute_salience
from blindrun_baselines.neural import batches, encoder, hardware
from blindrun_baselines.neural.estimator import NetworkInputs, compute_logits, fit_network
from blindrun_baselines.neural.finetuning import (
    create_finetuning_schedule,
    predict_probabilities,
    train_classifier,
    train_masked_lm,
)
from blindrun_baselines.neural.small_networks import NgramCnnNetwork
from blindrun_baselines.neural.transformer import load_transformer
from blindrun_baselines.systems import SYSTEMS
from tests.support.graph_systems import mark_if_graph_system, needs_torch_geometric
from tests.support.tiny_models import generate_texts

pytestmark = pytest.mark.usefixtures("float32_precision")

aten = torch.ops.aten
TEXTS, TARGETS = generate_texts(4)[0], np.array([0, 1, 0, 1])
SCHEDULE = create_finetuning_schedule(1, 2, 1e-3)  # one epoch of two steps
SMALL_SYSTEMS = [
    ("shallow-cnn", {}),
    ("dense-embedding", {"hidden": 4, "max_tokens": 8}),
    ("ngram-cnn", {}),
    ("cbow", {"features": "tfidf", "classifier": "network", "min_count": 1}),
    ("frozen-sequence", {"head": "bilstm-deep", "layers": 2, "max_tokens": 4}),
    ("frozen-sequence", {"head": "transformer"}),
    ("keyword-lstm", {"keywords": "none", "max_tokens": 3}),
    *(("hagnn", {"features": "tfidf", "layer": layer}) for layer in ("gcn", "transformer", "sage")),
    ("user-gcn", {}),
]


class SynchronisationRecorder(TorchDispatchMode):
    """Records the operations that would block on a GPU, and gives reads of the meta device a constant value.

    An operation whose result depends on the data in another way, such as `nonzero`, raises on the meta device. Sparse
    products have no meta kernels, so they return uninitialised tensors of the right shape.
    """

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is aten._local_scalar_dense.default and args[0].is_meta:
            self.operations.append("item")
            return torch.ones((), dtype=args[0].dtype).item()
        if function is aten._to_copy.default and kwargs.get("device", args[0].device) != args[0].device:
            if not kwargs.get("non_blocking"):
                self.operations.append("blocking copy")
            if args[0].is_meta:
                return torch.zeros(args[0].shape, dtype=kwargs.get("dtype", args[0].dtype))
        is_indexing = function.overloadpacket in (aten.index, aten.index_put, aten.index_put_) and args[0].is_meta
        if is_indexing and any(index is not None and (index.is_cpu or index.dtype == torch.bool) for index in args[1]):
            self.operations.append("index by mask or host indices")
        if function is aten.mm.default and args[0].is_sparse_csr:
            return args[1].new_empty(args[0].shape[0], args[1].shape[1])
        if function is aten.sparse_sampled_addmm.default:
            return args[0]
        return function(*args, **kwargs)


@pytest.fixture(autouse=True)
def use_meta_device(monkeypatch):
    get_device = hardware.get_device
    for name, module in list(sys.modules.items()):
        if name.startswith("blindrun_baselines.") and vars(module).get("get_device") is get_device:
            monkeypatch.setattr(module, "get_device", lambda: torch.device("meta"))
    monkeypatch.setitem(batches.TOKEN_BUDGET, "meta", 24)
    # The meta device has no fused optimiser, no autocast, and no `foreach` gradient clipping.
    monkeypatch.setattr(torch.optim, "AdamW", lambda *args, fused, **kwargs: torch.optim.SGD(*args, **kwargs))
    monkeypatch.setattr(torch, "autocast", lambda *args, **kwargs: nullcontext())
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *args: False)
    clip_gradients = torch.nn.utils.clip_grad_norm_
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", lambda *args, foreach: clip_gradients(*args))
    monkeypatch.setattr(AttentionMaskInterface, "_global_mapping", dict(AttentionMaskInterface._global_mapping))
    yield
    encoder._load_model.cache_clear()


def record_synchronisations(function, *arguments, **options):
    with SynchronisationRecorder() as recorder:
        function(*arguments, **options)
    return recorder.operations


def record_training_steps(system):
    """Fit `system`, and return the blocking operations from its first step to its last, with a "step" after each."""
    with (
        SynchronisationRecorder() as recorder,
        register_optimizer_step_post_hook(lambda *_: recorder.operations.append("step")),
    ):
        system.fit(*generate_texts(6))
    step_indices = [index for index, operation in enumerate(recorder.operations) if operation == "step"]
    return recorder.operations[step_indices[0] : step_indices[-1] + 1]


def test_recorder_detects_blocking_operations():
    values = torch.ones(3, device="meta")
    assert record_synchronisations(lambda: bool(values.all())) == ["item"]
    assert record_synchronisations(values.cpu) == ["blocking copy"]
    assert record_synchronisations(torch.ones(3).to, "meta") == ["blocking copy"]
    assert record_synchronisations(torch.as_tensor, np.ones(3), device="meta") == ["blocking copy"]
    assert record_synchronisations(lambda: values[np.arange(2)])
    with pytest.raises((RuntimeError, NotImplementedError)):
        record_synchronisations(lambda: values[values > 0])


@pytest.mark.parametrize("family", ["xlm-roberta", "modernbert"])
def test_transformer_synchronises_only_for_loss_of_epoch(get_tiny_model, family):
    network = load_transformer(get_tiny_model(family), 2, max_tokens=32)
    ids = network.tokenise(TEXTS)
    network.require_masked_lm_head()
    assert record_synchronisations(train_classifier, network, ids, TARGETS, SCHEDULE, seed=0) == ["item"]
    assert record_synchronisations(predict_probabilities, network, ids) == []
    assert record_synchronisations(network.precompute_inputs, ids, 1) == []
    assert record_synchronisations(compute_salience, network, TEXTS[:2], 1, step_count=2) == []
    assert record_synchronisations(build_attention_graph, network, TEXTS, TARGETS == 1, set()) == []
    network.freeze_below(1)
    assert record_synchronisations(train_masked_lm, network, TEXTS, SCHEDULE, seed=0) == ["item"]


def test_frozen_encoder_does_not_synchronise(tiny_bert):
    encoder._load_model.cache_clear()
    encoder._load_model(tiny_bert, torch.float32, 0)
    assert record_synchronisations(encoder.Encoder(tiny_bert).embed, TEXTS) == []
    assert record_synchronisations(encoder.Encoder(tiny_bert).encode_tokens, TEXTS) == []


def test_small_network_synchronises_only_for_loss_of_epoch():
    inputs = NetworkInputs.from_sequences([torch.ones(length, 4) for length in (2, 3, 5, 8)], with_layout=True)
    network = NgramCnnNetwork(4, 2, widths=[2], filter_count=2, hidden_size=2, dropout=0.1).to("meta")
    assert record_synchronisations(compute_logits, network, inputs) == []
    network.cpu = lambda: network  # the final copy of the weights is not part of a step
    arguments = (lambda: network, inputs, TARGETS, np.zeros(4, dtype=bool), SCHEDULE)
    assert record_synchronisations(fit_network, *arguments, balanced=True, seed=0) == ["item"]


@pytest.mark.parametrize(
    "case", [mark_if_graph_system(case, case[0]) for case in SMALL_SYSTEMS], ids=lambda case: case[0]
)
def test_system_does_not_synchronise_between_steps(tiny_bert, case):
    name, options = case
    model = {"model": tiny_bert} if "model" in {field.name for field in fields(SYSTEMS[name])} else {}
    assert record_training_steps(SYSTEMS[name](epochs=1, batch_size=3, **model, **options)) == ["step", "step"]


@needs_torch_geometric
def test_graph_autoencoder_synchronises_only_for_loss_of_epoch():
    system = SYSTEMS["gae"](encoder_epochs=2, epochs=1, hidden=4, size=4)
    assert record_training_steps(system)[:3] == ["step", "item", "step"]


def test_token_search_queues_all_pairs_before_reading_one(monkeypatch):
    generator = torch.Generator().manual_seed(0)
    vocabulary = EmbeddingVocabulary(range(600), torch.randn(600, 8, generator=generator))
    pairs = torch.arange(600).view(3, 2, 100)
    events, compute_products = [], vocabulary._compute_products
    monkeypatch.setattr(
        vocabulary, "_compute_products", lambda vectors: events.append("queue") or compute_products(vectors)
    )
    monkeypatch.setattr(hardware.HostCopy, "wait_for_result", lambda copy: events.append("read") or copy._buffer)
    assert record_synchronisations(vocabulary.find_neighbours, pairs) == []
    assert events == ["queue"] * 3 + ["read"] * 6  # the neighbours and the bounds of three blocks
    events.clear()
    assert record_synchronisations(vocabulary.find_nearest_tokens, pairs, [0.5] * 3) == []
    assert events == ["queue"] * 3 + ["read"] * 3
