import io
import json
import re
from collections import Counter, OrderedDict, defaultdict
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from torch import nn

from blindrun_baselines.reuse import cache_stage, reusing
from blindrun_baselines.serialisation.archive import read_archive, write_archive
from blindrun_baselines.serialisation.registry import STORED_TYPES
from blindrun_baselines.texts import Edge, Text

STRINGS = st.text(st.characters() | st.sampled_from("\ud83d\ude00\0"), max_size=4)
KEYS = st.none() | st.booleans() | st.integers() | st.floats() | STRINGS | st.binary(max_size=3)
SCALARS = st.integers(0, 9).map(np.int32) | st.floats().map(np.float64) | st.booleans().map(np.bool)
ARRAYS = npst.arrays(npst.scalar_dtypes(), npst.array_shapes(min_dims=0, min_side=0, max_side=2))
VALUES = st.recursive(
    KEYS | SCALARS | ARRAYS | st.builds(Edge, STRINGS, STRINGS),
    lambda values: st.lists(values) | st.lists(values).map(tuple) | st.dictionaries(KEYS | st.tuples(KEYS), values),
    max_leaves=12,
)


@pytest.fixture(scope="module")
def round_trip(tmp_path_factory):
    path = tmp_path_factory.mktemp("archive") / "value.zip"

    def write_and_read(value):
        write_archive(path, value)
        return read_archive(path)

    return write_and_read


@settings(max_examples=60)
@given(VALUES)
def test_values_keep_their_types_and_content(round_trip, value):
    assert repr(round_trip(value)) == repr(value)


@pytest.mark.parametrize(
    "value",
    [
        {"type": "array", "index": 0},
        [{1}, frozenset({2}), Counter("aab"), OrderedDict(b=1, a=2), defaultdict(list, a=[1])],
        [Path("a/b"), re.compile("a", re.IGNORECASE), np.str_("a"), np.float32],
        [np.int64(1), np.int64(2)],
        [(), (1,), (1, "a")],
        np.array([["a", None], [(1, 2), 3]], dtype=object),
    ],
    ids=repr,
)
def test_collections_keep_their_types_and_content(round_trip, value):
    assert repr(round_trip(value)) == repr(value)


def test_texts_keep_their_fields(round_trip):
    texts = [Text("a", lang="de", posts=("a",)), Text("b", type="own"), Text("c")]
    for value in (texts, texts[:1] * 2):
        assert [(text, vars(text)) for text in round_trip(value)] == [(text, vars(text)) for text in value]


@pytest.mark.parametrize("cls", [sparse.csr_matrix, sparse.csr_array, sparse.csc_matrix, sparse.csc_array])
def test_sparse_matrices_keep_their_class(round_trip, cls):
    actual = round_trip(cls([[0, 1.5, 0], [2, 0, 0]]))
    assert type(actual) is cls
    assert actual.toarray().tolist() == [[0, 1.5, 0], [2, 0, 0]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.bool])
def test_tensors_keep_their_dtype(round_trip, dtype):
    for expected in (torch.arange(6).reshape(2, 3).T.to(dtype), torch.tensor(1).to(dtype)):
        torch.testing.assert_close(round_trip(expected), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    "layer",
    [
        nn.Linear(4, 2, bias=False),
        nn.Conv1d(3, 3, 2, padding="same", dilation=2, padding_mode="reflect"),
        nn.GRU(4, 2, num_layers=2, bidirectional=True),
        nn.LSTM(4, 2, bias=False, batch_first=True),
        nn.LayerNorm(4, eps=0.5, elementwise_affine=False),
        nn.TransformerEncoderLayer(4, 2, 6, activation="gelu", norm_first=True, layer_norm_eps=0.1),
        nn.Sequential(OrderedDict(norm=nn.BatchNorm1d(3), first=nn.GELU("tanh"), last=nn.Sigmoid())),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_layers_give_same_output_and_loading_draws_no_random_number(round_trip, layer):
    inputs, random_state = torch.linspace(-1, 1, 24).reshape(2, 3, 4), torch.get_rng_state()
    torch.testing.assert_close(round_trip(layer.eval())(inputs), layer(inputs), rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize("name", [name for name, stored in STORED_TYPES.items() if stored.path.startswith("sklearn")])
def test_estimators_give_same_output(round_trip, name):
    texts, targets, cls = ["aa bb", "bb cc", "cc dd", "dd aa ee"] * 2, [0, 1, 0, 1] * 2, STORED_TYPES[name].cls
    vectorizer, inputs = TfidfVectorizer(use_idf=False), texts
    if name == "pipeline":
        estimator = make_pipeline(vectorizer)
    elif name == "feature-union":
        estimator = cls([("first", vectorizer), ("second", clone(vectorizer))])
    elif name.endswith("vectorizer"):
        estimator = cls(ngram_range=(1, 2))
    else:
        estimator = cls(STORED_TYPES["linear-svc"].cls()) if name == "one-vs-rest" else cls()
        inputs = targets if name == "label-binarizer" else vectorizer.fit_transform(texts).toarray()
    estimator.fit(inputs, *[] if name == "label-binarizer" else [targets])
    method = next(name for name in ("predict_proba", "predict", "transform") if hasattr(estimator, name))
    actual, expected = (
        sparse.coo_array(getattr(model, method)(inputs)) for model in (round_trip(estimator), estimator)
    )
    np.testing.assert_array_equal(actual.toarray(), expected.toarray())


def test_pickled_array_is_rejected(tmp_path):
    np.save(content := io.BytesIO(), np.array([{}]), allow_pickle=True)
    with ZipFile(tmp_path / "value.zip", "w") as archive:
        archive.writestr("value.json", json.dumps({"type": "array", "index": 0}))
        archive.writestr("0.npy", content.getvalue())
    with pytest.raises(ValueError, match="allow_pickle"):
        read_archive(tmp_path / "value.zip")


def test_stage_is_computed_again_only_if_its_file_is_corrupt_or_a_pickle(tmp_path):
    (tmp_path / "key.pickle").write_bytes(b"never read")
    with reusing(tmp_path):
        assert [cache_stage("key", lambda: 1), cache_stage("key", lambda: 2)] == [1, 1]
        next(tmp_path.glob("*.zip")).write_bytes(b"PK")
        assert [cache_stage("key", lambda: 3), cache_stage("key", lambda: 4)] == [3, 3]
