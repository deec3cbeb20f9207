"""The stored types of the baselines' own classes, other than systems.

Type names and keywords are in users' files and never change. After a rename, update the path or the keyword's value.
"""

from typing import Any

from blindrun_baselines.serialisation.stored_type import Fields, StoredType, declare_record
from blindrun_baselines.serialisation.torch_types import (
    BATCH_NORM_ARGUMENTS,
    CONVOLUTION_ARGUMENTS,
    LINEAR_ARGUMENTS,
    declare_layer,
    declare_network,
)


def _get_text_fields(text: Any) -> Fields:
    """Return the content and all attributes of `text`. They are public names, and users may add their own."""
    return {"text": str(text)} | {f"field.{name}": value for name, value in vars(text).items()}


def _build_text(cls: Any, fields: Fields) -> Any:
    text = cls(fields.pop("text"))
    vars(text).update({name.removeprefix("field."): value for name, value in fields.items()})
    return text


BASELINE_TYPES = [
    StoredType("text", "blindrun_baselines.texts:Text", _get_text_fields, _build_text),
    declare_record("edge", "blindrun_baselines.texts:Edge", source="source", target="target", count="count"),
    declare_record("example", "blindrun_baselines.files:Example", text="text", label="label", track="track"),
    declare_record("unlabelled-data", "blindrun_baselines.systems.base:UnlabelledData", texts="texts", edges="edges"),
    declare_record(
        "tfidf",
        "blindrun_baselines.classical.features:Tfidf",
        min_count="min_count",
        settings="settings",
        vectorizer="vectorizer",
    ),
    declare_record("constant-target", "blindrun_baselines.targets.base:ConstantTarget", field="field", target="target"),
    declare_record(
        "linear-model", "blindrun_baselines.targets.base:LinearModel", weights="weights", intercepts="intercepts"
    ),
    declare_record(
        "label-set-adapter",
        "blindrun_baselines.targets.item_adapters:LabelSetAdapter",
        vectorizers="vectorizers",
        model="model",
        labels="labels",
    ),
    declare_record(
        "distribution-adapter",
        "blindrun_baselines.targets.item_adapters:DistributionAdapter",
        vectorizers="vectorizers",
        model="model",
        labels="labels",
    ),
    declare_record(
        "value-adapter",
        "blindrun_baselines.targets.item_adapters:ValueAdapter",
        vectorizers="vectorizers",
        model="model",
        value_range="value_range",
    ),
    declare_record(
        "span-adapter",
        "blindrun_baselines.targets.span_adapter:SpanAdapter",
        vectorizer="vectorizer",
        model="model",
        labels="labels",
        threshold="threshold",
    ),
    declare_record("word-index", "blindrun_baselines.classical.features:WordIndex", indices="indices"),
    declare_record(
        "rbf-svm",
        "blindrun_baselines.classical.classifiers:Svm",
        c="c",
        gamma="gamma",
        balanced="balanced",
        kernel_gamma="kernel_gamma_",
        support_vectors="support_vectors_",
        weights="weights_",
        intercepts="intercepts_",
    ),
    declare_record(
        "scaled-logistic",
        "blindrun_baselines.classical.classifiers:Logistic",
        model="model",
        centre="centre_",
        scale="scale_",
    ),
    declare_record(
        "permutation-test",
        "blindrun_baselines.classical.permutation:PermutationTest",
        item_count="items",
        macro_f1="macro_f1",
        p_value="p_value",
    ),
    declare_record(
        "adapted-encoder",
        "blindrun_baselines.neural.adaptation:AdaptedEncoder",
        model="model",
        max_tokens="max_tokens",
        cache_key="cache_key",
        weight_deltas="weight_deltas",
    ),
    declare_layer("fast-dropout", "blindrun_baselines.neural.layers:Dropout", "p inplace"),
    declare_layer("single-row-batch-norm", "blindrun_baselines.neural.layers:BatchNorm", BATCH_NORM_ARGUMENTS),
    declare_layer("ngram-convolution", "blindrun_baselines.neural.layers:NgramConvolution", CONVOLUTION_ARGUMENTS),
    declare_layer("graph-convolution", "blindrun_baselines.graphs.layers:GraphConvolution", "in_channels out_channels"),
    declare_layer("graph-sage", "blindrun_baselines.graphs.layers:GraphSage", "in_channels out_channels"),
    declare_layer("graph-attention", "blindrun_baselines.graphs.layers:GraphAttention", "in_channels out_channels"),
    declare_layer("node-linear", "blindrun_baselines.graphs.layers:NodeLinear", LINEAR_ARGUMENTS),
    declare_layer("node-norm", "blindrun_baselines.graphs.layers:NodeNorm", "num_features"),
    declare_network(
        "shallow-cnn-network",
        "blindrun_baselines.neural.small_networks:ShallowCnnNetwork",
        layers="layers",
        pooling="pooling",
        output="output",
    ),
    declare_network(
        "dense-embedding-network",
        "blindrun_baselines.neural.small_networks:DenseEmbeddingNetwork",
        embedding="embedding",
        dense="dense",
        output="output",
    ),
    declare_network(
        "ngram-cnn-network",
        "blindrun_baselines.neural.small_networks:NgramCnnNetwork",
        input_layers="input_layers",
        branches="branches",
        output="output",
    ),
    declare_network(
        "recurrent-encoder",
        "blindrun_baselines.neural.sequence_heads:RecurrentHead",
        output_size="output_size",
        direction_count="direction_count",
        cells="cells",
    ),
    declare_network(
        "transformer-encoder",
        "blindrun_baselines.neural.sequence_heads:TransformerHead",
        output_size="output_size",
        projection="projection",
        norm="norm",
        layers="layers",
    ),
    declare_network(
        "sequence-network",
        "blindrun_baselines.neural.sequence_heads:SequenceNetwork",
        encoder="encoder",
        output="output",
    ),
    declare_network(
        "keyword-lstm-network",
        "blindrun_baselines.neural.sequence_heads:KeywordLstmNetwork",
        keywords="keywords",
        embedding="embedding",
        dropout="dropout",
        recurrent="recurrent",
        output="output",
    ),
    declare_network(
        "gae-encoder",
        "blindrun_baselines.graphs.networks:GraphEncoder",
        first_layer="first_layer",
        second_layer="second_layer",
    ),
    declare_network(
        "hagnn-network",
        "blindrun_baselines.graphs.networks:HagnnNetwork",
        first_layer="first_layer",
        second_layer="second_layer",
        first_activation="first_activation",
        second_activation="second_activation",
        head="head",
    ),
    declare_network(
        "user-gcn-network",
        "blindrun_baselines.graphs.networks:UserGcnNetwork",
        first_layer="first_layer",
        second_layer="second_layer",
        dropout="dropout",
    ),
]

BASELINE_CONSTANTS = {
    "masked-mean": "blindrun_baselines.neural.layers:compute_masked_mean",
    "masked-max": "blindrun_baselines.neural.layers:compute_masked_max",
}
