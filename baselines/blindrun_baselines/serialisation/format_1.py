"""The migration from saved format 1, the pickle that release 0.1.0 wrote.

The pickle is read as placeholders, and each is converted to the type name and fields of format 2. Every class path
and attribute name here is that of 0.1.0 and its libraries. They describe existing files, so no rename
changes them.
"""

import dataclasses
import io
import typing
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PosixPath
from typing import Any

import numpy as np

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.serialisation.archive import JSON_SCALARS
from blindrun_baselines.serialisation.data_types import NUMERIC_DTYPES
from blindrun_baselines.serialisation.registry import build_value
from blindrun_baselines.serialisation.stored_type import Fields
from blindrun_baselines.serialisation.system_types import find_custom_classes, find_system_class, get_attribute_names
from blindrun_baselines.serialisation.unpickler import Placeholder, RejectedGlobalError, RestrictedUnpickler

PICKLE_FILE = "system.pickle"


def _add_prefix(package: str, type_names: dict[str, str]) -> dict[str, str]:
    return {f"{package}.{path}": name for path, name in type_names.items()}


# Each table maps class paths to the names of format 2.
SYSTEMS = _add_prefix(
    "blindrun_baselines.systems",
    {
        "constant.Constant": "constant",
        "ngrams.CharNgram": "char-ngram",
        "ngrams.WordNgram": "word-ngram",
        "stack.NgramStack": "ngram-stack",
        "searched.CharPca": "char-pca",
        "searched.MeanEmbedding": "mean-embedding",
        "shallow_cnn.ShallowCnn": "shallow-cnn",
        "frozen_sequence.FrozenSequence": "frozen-sequence",
        "dense_embedding.DenseEmbedding": "dense-embedding",
        "astralis.NgramCnn": "ngram-cnn",
        "astralis.Cbow": "cbow",
        "finetune.Finetune": "finetune",
        "house.House": "house",
        "gae.Gae": "gae",
        "hagnn.Hagnn": "hagnn",
        "user_gcn.UserGcn": "user-gcn",
        "keyword_lstm.KeywordLstm": "keyword-lstm",
        "debias.Debias": "debias",
    },
)
RECORDS = _add_prefix(
    "blindrun_baselines",
    {
        "files.Example": "example",
        "features.Tfidf": "tfidf",
        "features.WordNumbers": "word-index",
        "classifiers.Svm": "rbf-svm",
        "classifiers.Logistic": "scaled-logistic",
        "permutation.PermutationTest": "permutation-test",
        "neural.adaptation.Adapted": "adapted-encoder",
        "neural.small_networks.OneConvolution": "shallow-cnn-network",
        "neural.small_networks.FlatDense": "dense-embedding-network",
        "neural.small_networks.NgramBranches": "ngram-cnn-network",
        "neural.sequence_heads.Recurrent": "recurrent-encoder",
        "neural.sequence_heads.Attending": "transformer-encoder",
        "neural.sequence_heads.SequenceHead": "sequence-network",
        "neural.sequence_heads.KeywordRecurrent": "keyword-lstm-network",
        "graphs.networks.GraphEncoder": "gae-encoder",
        "graphs.networks.HateGraphNetwork": "hagnn-network",
        "graphs.networks.TwoConvolutions": "user-gcn-network",
    },
)
LAYERS = _add_prefix(
    "blindrun_baselines",
    {
        "neural.layers.Dropout": "fast-dropout",
        "neural.layers.BatchNorm": "single-row-batch-norm",
        "neural.layers.Ngrams": "ngram-convolution",
        "graphs.layers.Convolution": "graph-convolution",
        "graphs.layers.Sage": "graph-sage",
        "graphs.layers.Attention": "graph-attention",
        "graphs.layers.Alone": "node-linear",
        "graphs.layers.NodeNorm": "node-norm",
    },
) | _add_prefix(
    "torch.nn.modules",
    {
        "linear.Linear": "linear",
        "conv.Conv1d": "convolution",
        "sparse.Embedding": "embedding",
        "rnn.LSTM": "lstm",
        "rnn.GRU": "gru",
        "transformer.TransformerEncoderLayer": "transformer-encoder-layer",
        "normalization.LayerNorm": "layer-norm",
        "batchnorm.BatchNorm1d": "batch-norm",
        "dropout.Dropout": "dropout",
        "flatten.Flatten": "flatten",
        "activation.ReLU": "relu",
        "activation.GELU": "gelu",
        "activation.Tanh": "tanh",
        "activation.Sigmoid": "sigmoid",
    },
)
CONTAINERS = _add_prefix("torch.nn.modules.container", {"Sequential": "layer-sequence", "ModuleList": "layer-list"})
ESTIMATORS = _add_prefix(
    "sklearn",
    {
        "pipeline.Pipeline": "pipeline",
        "pipeline.FeatureUnion": "feature-union",
        "multiclass.OneVsRestClassifier": "one-vs-rest",
        "feature_extraction.text.CountVectorizer": "count-vectorizer",
        "feature_extraction.text.HashingVectorizer": "hashing-vectorizer",
        "feature_extraction.text.TfidfTransformer": "tfidf-transformer",
        "feature_extraction.text.TfidfVectorizer": "tfidf-vectorizer",
        "preprocessing._label.LabelBinarizer": "label-binarizer",
        "preprocessing._data.StandardScaler": "standard-scaler",
        "decomposition._pca.PCA": "pca",
        "decomposition._truncated_svd.TruncatedSVD": "truncated-svd",
        "linear_model._logistic.LogisticRegression": "logistic-regression",
        "linear_model._ridge.Ridge": "ridge",
        "svm._classes.LinearSVC": "linear-svc",
        "naive_bayes.GaussianNB": "gaussian-naive-bayes",
        "naive_bayes.MultinomialNB": "multinomial-naive-bayes",
        "naive_bayes.ComplementNB": "complement-naive-bayes",
        "naive_bayes.BernoulliNB": "bernoulli-naive-bayes",
        "dummy.DummyClassifier": "dummy-classifier",
        "neighbors._classification.KNeighborsClassifier": "nearest-neighbours",
    },
)
SPARSE_MATRICES = {
    f"scipy.sparse._{layout}.{layout}_{kind}": f"{layout}-{kind}"
    for layout in ("csr", "csc")
    for kind in ("matrix", "array")
}
MAPPINGS = _add_prefix(
    "collections", {"OrderedDict": "ordered-dict", "Counter": "counter", "defaultdict": "default-dict"}
)
CONSTANTS = {
    **{f"builtins.{name}": name for name in ("int", "float", "str", "list", "set", "dict")},
    **{f"numpy.{dtype}": dtype for dtype in NUMERIC_DTYPES},
    "collections.Counter": "counter",
    "blindrun_baselines.neural.layers.masked_mean": "masked-mean",
    "blindrun_baselines.neural.layers.masked_max": "masked-max",
}
# Tensor data is in torch's legacy serialisation format. The bits of a bfloat16 are read as int16.
STORAGE_DTYPES = {
    f"torch.{name}Storage": dtype
    for name, dtype in {
        "Double": "<f8",
        "Float": "<f4",
        "Half": "<f2",
        "BFloat16": "<i2",
        "Long": "<i8",
        "Int": "<i4",
        "Short": "<i2",
        "Char": "i1",
        "Byte": "u1",
        "Bool": "?",
    }.items()
}
# These occur only inside the objects above, whose converters read them or leave them out.
INNER_PATHS = {
    "numpy.dtype",
    "numpy.ndarray",
    "torch.Tensor",
    "torch.storage._load_from_bytes",
    "torch.nn.functional.relu",
    "torch._C._nn.gelu",
    "torch.nn.modules.activation.MultiheadAttention",
    "torch.nn.modules.linear.NonDynamicallyQuantizableLinear",
    "torch_geometric.nn.dense.linear.Linear",
    "torch_geometric.nn.aggr.basic.MeanAggregation",
    "torch_geometric.nn.aggr.basic.SumAggregation",
    # The type annotations that a torch-geometric layer caches.
    *(f"torch_geometric.inspector.{name}" for name in ("Inspector", "Parameter", "Signature")),
    *(f"typing.{name}" for name in typing.__all__),
    "torch_geometric.typing.SparseTensor",
    "torch_sparse.tensor.SparseTensor",
    "inspect._empty",
    "builtins.type",
    "builtins.bool",
    "_operator.getitem",
    # The search index of KNeighborsClassifier.
    *(f"sklearn.neighbors._kd_tree.{name}" for name in ("newObj", "KDTree")),
    *(f"sklearn.metrics._dist_metrics.{name}" for name in ("newObj", "EuclideanDistance64")),
}

# Attribute names and their stored names. Any other attribute only loses its trailing underscore.
SYSTEM_FIELD_NAMES = {
    "observed_": "unlabelled_data",
    "shares_": "class_frequencies",
    "views_": "vectorizers",
    "votes_": "member_weights",
    "offsets_": "intercepts",
    "n_": "ngram_length",
    "adapted_": "adapted_encoder",
    "numbers_": "word_index",
    "parts_": "domain_systems",
    "stage_": "stage_key",
    "start_": "start_layer",
    "changes_": "weight_deltas",
    "values_": "field_values",
    "fitted_on_": "fitted_texts",
}
RECORD_FIELD_NAMES = {
    "numbers": "indices",
    "width_": "kernel_gamma",
    "support_": "support_vectors",
    "offsets_": "intercepts",
    "items": "item_count",
    "key": "cache_key",
    "changes": "weight_deltas",
    "pool": "pooling",
    "embed": "embedding",
    "table": "embedding",
    "prepare": "input_layers",
    "size": "output_size",
    "directions": "direction_count",
    "project": "projection",
    "reader": "encoder",
    "first": "first_layer",
    "second": "second_layer",
    "between": "first_activation",
    "after": "second_activation",
}


def read_system(directory: Path, summary: Fields, expected_class: type) -> Any:
    """Return the system in `directory`, whose system.json is `summary`. `expected_class` is as for `build_value`."""

    def is_allowed(path: str) -> bool:
        if path in CONVERTERS or path in CONSTANTS or path in INNER_PATHS:
            return True
        name = path.rpartition(".")[2]
        return name == summary["system"] or bool(find_custom_classes(name, expected_class))

    try:
        with (directory / PICKLE_FILE).open("rb") as file:
            placeholder = RestrictedUnpickler(file, is_allowed).load()
        return _Migration(expected_class).convert(placeholder)
    except RejectedGlobalError as error:
        raise BaselineError(
            f"{PICKLE_FILE} refers to {error}, which is not on the allowlist for format 1, because loading it could "
            "run code. Train and save the system again, or see the upgrade steps in CHANGELOG.md."
        ) from None


class _Migration:
    """Each `convert_*` method returns the value that a placeholder stands for."""

    def __init__(self, expected_class: type) -> None:
        self.expected_class = expected_class
        self.converted: dict[int, tuple[Any, Any]] = {}  # by id(), with the original, so that its id is not reused

    def convert(self, value: Any) -> Any:
        if type(value) in JSON_SCALARS:
            return value
        if id(value) not in self.converted:
            self.converted[id(value)] = (self._convert_once(value), value)
        return self.converted[id(value)][0]

    def _convert_once(self, value: Any) -> Any:
        match value:
            case Placeholder(path=path):
                if path in INNER_PATHS:
                    raise RejectedGlobalError(path)
                return CONVERTERS.get(path, _Migration.convert_system)(self, value)
            case dict():
                return {self.convert(key): self.convert(item) for key, item in value.items()}
            case list() | tuple() | set() | frozenset():
                return type(value)(map(self.convert, value))
            case type(path=path):  # type: ignore[misc]
                if path not in CONSTANTS:
                    raise RejectedGlobalError(path)
                return build_value("constant", {"name": CONSTANTS[path]})
        return value

    def convert_system(self, system: Placeholder) -> Any:
        name, is_custom = SYSTEMS.get(system.path, system.path.rpartition(".")[2]), system.path not in SYSTEMS
        cls = find_system_class(name, is_custom, self.expected_class)
        state = system.state
        if isinstance(state, tuple) and not hasattr(cls, "__setstate__"):  # a class with __slots__
            state = (state[0] or {}) | state[1]
        option_names, stored_names = {field.name for field in dataclasses.fields(cls)}, get_attribute_names(cls)
        options, learnt, custom_attributes = {}, {}, {}
        for attribute, value in self.convert(state).items():
            stored_name = SYSTEM_FIELD_NAMES.get(attribute, attribute[:-1])
            if attribute in option_names:
                options[attribute] = value
            elif attribute.endswith("_") and _is_built_in_attribute(attribute, stored_name, stored_names):
                learnt[stored_name] = value
            else:
                custom_attributes[attribute] = value
        fields = {"options": options, "learnt": learnt, "custom_attributes": custom_attributes}
        return build_value("system", {"name": name, "is_custom": is_custom} | fields, self.expected_class)

    def convert_record(self, record: Placeholder) -> Any:
        attributes = self.convert(_get_public_attributes(record))
        fields = {RECORD_FIELD_NAMES.get(name, name.removesuffix("_")): value for name, value in attributes.items()}
        return build_value(RECORDS[record.path], fields)

    def convert_named_tuple(self, record: Placeholder, type_name: str, field_names: tuple[str, ...]) -> Any:
        return build_value(type_name, dict(zip(field_names, map(self.convert, record.arguments), strict=True)))

    def convert_text(self, text: Placeholder) -> Any:
        fields = {f"field.{name}": self.convert(value) for name, value in (text.state or {}).items()}
        return build_value("text", {"text": text.arguments[0]} | fields)

    def convert_mapping(self, mapping: Placeholder) -> Any:
        argument = self.convert(mapping.arguments[0]) if mapping.arguments else None
        entries = argument if isinstance(argument, dict) else self.convert(mapping.entries)
        fields = {"keys": list(entries), "values": list(entries.values()), "factory": argument}
        return build_value(MAPPINGS[mapping.path], fields)

    def convert_estimator(self, estimator: Placeholder) -> Any:
        state, attributes = estimator.state, self.convert(_get_public_attributes(estimator))
        fields = {
            "parameters": {name: value for name, value in attributes.items() if not name.endswith("_")},
            "fitted": {name: value for name, value in attributes.items() if name.endswith("_")},
            "idf": self.convert(state["_tfidf"].state.get("idf_")) if "_tfidf" in state else None,
            "features": self.convert(state.get("_fit_X")),
            "targets": self.convert(state.get("_y")),
        }
        return build_value(ESTIMATORS[estimator.path], fields)

    def convert_sparse_matrix(self, matrix: Placeholder) -> Any:
        fields = {name: self.convert(matrix.state[name]) for name in ("data", "indices", "indptr")}
        return build_value(SPARSE_MATRICES[matrix.path], fields | {"shape": self.convert(matrix.state["_shape"])})

    def convert_container(self, container: Placeholder) -> Any:
        fields = {"layers": self.convert(container.state["_modules"]), "training": container.state["training"]}
        return build_value(CONTAINERS[container.path], fields)

    def convert_layer(self, layer: Placeholder) -> Any:
        name, state = LAYERS[layer.path], layer.state
        if name == "transformer-encoder-layer":
            arguments = _get_encoder_layer_arguments(state)
        else:
            arguments = {key: value for key, value in state.items() if type(value) in {*JSON_SCALARS, tuple}}
        weights = {key: self.convert(tensor).data for key, tensor in _iterate_weights(layer)}
        return build_value(name, {"arguments": arguments, "weights": weights, "training": state["training"]})

    def convert_parameter(self, parameter: Placeholder) -> Any:
        tensor, requires_grad = parameter.arguments[:2]
        return build_value("parameter", {"tensor": self.convert(tensor), "requires_grad": requires_grad})

    def convert_pickled_array(self, array: Placeholder) -> Any:
        _, shape, dtype, is_fortran, data = array.state
        if isinstance(data, list):
            return build_value("object-array", {"shape": shape, "items": self.convert(data)})
        return _read_array(data, dtype, shape, "F" if is_fortran else "C")


def _is_built_in_attribute(attribute: str, stored_name: str, stored_names: dict[str, str]) -> bool:
    """Return whether 0.1.0's `attribute` is built in. A custom attribute may equal another's stored name."""
    return stored_name in stored_names and (
        attribute in SYSTEM_FIELD_NAMES or stored_name not in SYSTEM_FIELD_NAMES.values()
    )


def _get_public_attributes(instance: Placeholder) -> Fields:
    """Return the attributes of `instance` without a leading underscore, and a torch module's children and buffers."""
    attributes = {name: value for name, value in instance.state.items() if not name.startswith("_")}
    return attributes | instance.state.get("_modules", {}) | instance.state.get("_buffers", {})


def _iterate_weights(module: Placeholder, prefix: str = "") -> Iterator[tuple[str, Placeholder]]:
    """Yield the entries of the module's state dict."""
    for name, tensor in (module.state["_parameters"] | module.state["_buffers"]).items():
        if tensor is not None:
            yield prefix + name, tensor
    for name, child in module.state["_modules"].items():
        if child is not None:
            yield from _iterate_weights(child, f"{prefix}{name}.")


def _get_encoder_layer_arguments(state: Fields) -> Fields:
    children = {name: child.state for name, child in state["_modules"].items()}
    return {
        "d_model": children["self_attn"]["embed_dim"],
        "nhead": children["self_attn"]["num_heads"],
        "dim_feedforward": children["linear1"]["out_features"],
        "dropout": children["dropout"]["p"],
        "activation": {"torch.nn.functional.relu": "relu", "torch._C._nn.gelu": "gelu"}[state["activation"].path],
        "layer_norm_eps": children["norm1"]["eps"],
        "batch_first": children["self_attn"]["batch_first"],
        "norm_first": state["norm_first"],
    }


def _read_buffer(data: bytes | bytearray, dtype: Placeholder) -> np.ndarray:
    """Return `data` as an array of `dtype`. np.frombuffer rejects dtypes that hold Python objects."""
    code, byte_order = dtype.arguments[0], dtype.state[1]
    if code.startswith(("V", "M", "m")):
        raise RejectedGlobalError(f"numpy.dtype({code!r})")
    return np.frombuffer(data, byte_order + code)


def _read_array(
    data: bytes | bytearray, dtype: Placeholder, shape: tuple[int, ...], order: Any, axis_order: Any = None
) -> np.ndarray:
    array = _read_buffer(data if isinstance(data, bytearray) else bytearray(data), dtype)
    return array.reshape(shape).transpose(axis_order) if order == "K" else array.reshape(shape, order=order)


def _read_scalar(dtype: Placeholder, data: bytes) -> Any:
    return _read_buffer(data, dtype)[0] if data else np.str_("")


def _read_tensor(storage: Placeholder, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: Any) -> Any:
    """Return the tensor at `offset` in `storage`.

    A storage is five pickles, of which the fourth names the dtype, then an 8-byte length and the elements.
    """
    content = storage.arguments[0]
    file = io.BytesIO(content)
    storage_path = [RestrictedUnpickler(file, STORAGE_DTYPES.__contains__).load() for _ in range(5)][3][1].path
    dtype = np.dtype(STORAGE_DTYPES[storage_path])
    elements, byte_strides = memoryview(content)[file.tell() + 8 :], [stride * dtype.itemsize for stride in strides]
    data = np.ndarray(shape, dtype, elements, offset * dtype.itemsize, byte_strides)  # checks the bounds
    return build_value("tensor", {"data": data.copy(), "is_bfloat16": storage_path == "torch.BFloat16Storage"})


CONVERTERS: dict[str, Callable[[_Migration, Placeholder], Any]] = {
    **dict.fromkeys(SYSTEMS, _Migration.convert_system),
    **dict.fromkeys(RECORDS, _Migration.convert_record),
    **dict.fromkeys(LAYERS, _Migration.convert_layer),
    **dict.fromkeys(CONTAINERS, _Migration.convert_container),
    **dict.fromkeys(ESTIMATORS, _Migration.convert_estimator),
    **dict.fromkeys(SPARSE_MATRICES, _Migration.convert_sparse_matrix),
    **dict.fromkeys(MAPPINGS, _Migration.convert_mapping),
    "blindrun_baselines.texts.Text": _Migration.convert_text,
    "blindrun_baselines.texts.Edge": partial(
        _Migration.convert_named_tuple, type_name="edge", field_names=("source", "target", "count")
    ),
    "blindrun_baselines.systems.base.Observed": partial(
        _Migration.convert_named_tuple, type_name="unlabelled-data", field_names=("texts", "edges")
    ),
    "re._compile": partial(_Migration.convert_named_tuple, type_name="regex", field_names=("pattern", "flags")),
    "pathlib.PosixPath": lambda _, path: PosixPath(*path.arguments),
    "numpy._core.multiarray._reconstruct": _Migration.convert_pickled_array,
    "numpy._core.multiarray.scalar": lambda _, scalar: _read_scalar(*scalar.arguments),
    "numpy._core.numeric._frombuffer": lambda _, array: _read_array(*array.arguments),
    "torch._utils._rebuild_parameter": _Migration.convert_parameter,
    "torch._utils._rebuild_tensor_v2": lambda _, tensor: _read_tensor(*tensor.arguments),
    "torch._tensor._rebuild_from_type_v2": lambda _, buffer: _read_tensor(*buffer.arguments[2]),
}
