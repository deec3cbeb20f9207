"""The `Metric` class, and the declaration of each built-in metric."""

import math
from dataclasses import KW_ONLY, dataclass

UNIT_RANGE = (0.0, 1.0)


@dataclass(frozen=True)
class PermutationTest:
    """A paired permutation test, which a difference must pass as well as the paired bootstrap."""

    array_key: str  # the entry of `TrackScore.item_arrays` that a permutation swaps between two runs
    function: str  # "module:function", which `statistics.permutation.permute_difference` calls
    subgroup_metrics: tuple[str, ...]  # the test is defined if a subgroup counts in the mean of each of these


@dataclass(frozen=True)
class Metric:
    """A metric's name, direction and function, and the properties that other code depends on.

    `function` takes the sample that the kind's module builds for one slicing. It returns a `MetricResult`, or None
    where the metric does not apply. It is absent if the values come from elsewhere, such as an evaluator.
    """

    name: str
    higher_is_better: bool = True
    _: KW_ONLY
    function: str | None = None
    description: str = ""  # how to read a value, for the legend of a table
    value_range: tuple[float, float] = (-math.inf, math.inf)  # the bounds of every value; infinite where unbounded
    is_signed: bool = False  # the direction applies to the absolute value
    needs_positive: bool = False  # available only on a track with a positive label
    needs_scores: bool = False  # predictions must have a `score`
    allows_abstention: bool = False  # each `score` is a probability, and 0.5 abstains; needs exactly two labels
    is_whole_split_only: bool = False  # undefined on a slice
    is_confusion_metric: bool = False  # a function of the confusion matrix alone
    depends_only_on_positives: bool = False  # a paired test has only the positive items' groups as its sample
    permutation_test: PermutationTest | None = None


def _declare_confusion_metric(
    name: str, function: str, *, needs_positive: bool = False, depends_only_on_positives: bool = False
) -> Metric:
    return Metric(
        name,
        function=f"blindrun_tasks.statistics.confusion:{function}",
        value_range=UNIT_RANGE,
        needs_positive=needs_positive,
        is_confusion_metric=True,
        depends_only_on_positives=depends_only_on_positives,
    )


ACCURACY = _declare_confusion_metric("accuracy", "compute_accuracy")
MACRO_F1 = _declare_confusion_metric("macro_f1", "compute_macro_f1")
WEIGHTED_F1 = _declare_confusion_metric("weighted_f1", "compute_weighted_f1")
F1 = _declare_confusion_metric("f1", "compute_f1", needs_positive=True)
PRECISION = _declare_confusion_metric("precision", "compute_precision", needs_positive=True)
RECALL = _declare_confusion_metric("recall", "compute_recall", needs_positive=True, depends_only_on_positives=True)
ROC_AUC = Metric(
    "roc_auc",
    function="blindrun_tasks.kinds.classification:compute_roc_auc",
    value_range=UNIT_RANGE,
    needs_positive=True,
    needs_scores=True,
)
MEAN_ACCURACY = Metric(
    "mean_accuracy", function="blindrun_tasks.kinds.profiling:compute_language_accuracy", value_range=UNIT_RANGE
)

# The columns of the subgroup table, which `statistics.bias` computes together. No track is ranked by them.
SUBGROUP_METRICS = (
    Metric(
        "subgroup_auc",
        value_range=UNIT_RANGE,
        description="a low value means that the classes are poorly separated within the subgroup.",
    ),
    Metric("bpsn_auc", value_range=UNIT_RANGE, description="a low value means false positives on the subgroup."),
    Metric("bnsp_auc", value_range=UNIT_RANGE, description="a low value means false negatives on the subgroup."),
    Metric(
        "parity_gap",
        higher_is_better=False,
        value_range=(-1.0, 1.0),
        is_signed=True,
        description="how much more often the subgroup is predicted positive than the other items.",
    ),
)
SUBGROUP_METRIC_NAMES = tuple(metric.name for metric in SUBGROUP_METRICS)

BIAS_AUC = Metric(
    "bias_auc",
    function="blindrun_tasks.kinds.bias:compute_bias_auc",
    value_range=UNIT_RANGE,
    needs_positive=True,
    needs_scores=True,
    is_whole_split_only=True,
    permutation_test=PermutationTest(
        "item_ranks",
        "blindrun_tasks.statistics.permutation:compute_permuted_bias_aucs",
        ("subgroup_auc", "bpsn_auc", "bnsp_auc"),
    ),
)
BIAS_PARITY = Metric(
    "bias_parity",
    higher_is_better=False,
    function="blindrun_tasks.kinds.bias:compute_bias_parity",
    value_range=UNIT_RANGE,
    needs_positive=True,
    needs_scores=True,
    is_whole_split_only=True,
    permutation_test=PermutationTest(
        "item_flags", "blindrun_tasks.statistics.permutation:compute_permuted_bias_parities", ("parity_gap",)
    ),
)

CLASSIFICATION_METRICS = (MACRO_F1, F1, PRECISION, RECALL, ACCURACY, WEIGHTED_F1, ROC_AUC)
BIAS_METRICS = (BIAS_AUC, BIAS_PARITY)
ABSTENTION_METRICS = tuple(
    Metric(
        name,
        function=f"blindrun_tasks.kinds.classification:compute_{name}",
        value_range=UNIT_RANGE,
        needs_positive=True,
        needs_scores=True,
        allows_abstention=True,
    )
    for name in ("c_at_1", "f05u", "brier")
)


def _declare_metric(
    module: str, name: str, value_range: tuple[float, float] = UNIT_RANGE, *, higher_is_better: bool = True
) -> Metric:
    """Declare the metric `name`, whose function is `compute_<name>` in `blindrun_tasks.statistics.<module>`."""
    function = f"blindrun_tasks.statistics.{module}:compute_{name}"
    return Metric(name, higher_is_better, function=function, value_range=value_range)


MULTILABEL_METRICS = tuple(
    _declare_metric("multilabel", name) for name in ("macro_f1", "micro_f1", "jaccard", "exact_match")
)
SPAN_METRICS = (_declare_metric("spans", "char_f1"), _declare_metric("spans", "span_f1"))
SOFT_METRICS = (
    _declare_metric("soft", "cross_entropy", (0.0, math.inf), higher_is_better=False),
    _declare_metric("soft", "manhattan", (0.0, 2.0), higher_is_better=False),
    _declare_metric("soft", "js_divergence", higher_is_better=False),
    _declare_metric("soft", "macro_f1"),
)
REGRESSION_METRICS = (
    _declare_metric("regression", "pearson", (-1.0, 1.0)),
    _declare_metric("regression", "spearman", (-1.0, 1.0)),
    _declare_metric("regression", "rmse", (0.0, math.inf), higher_is_better=False),
    _declare_metric("regression", "mae", (0.0, math.inf), higher_is_better=False),
)
