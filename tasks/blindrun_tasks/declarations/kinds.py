"""The `Kind` class, and `KINDS`, the registry of task kinds."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from typing import Any

from blindrun_tasks.declarations.metrics import (
    ABSTENTION_METRICS,
    BIAS_METRICS,
    CLASSIFICATION_METRICS,
    MEAN_ACCURACY,
    MULTILABEL_METRICS,
    REGRESSION_METRICS,
    SOFT_METRICS,
    SPAN_METRICS,
    SUBGROUP_METRICS,
    Metric,
)


class InputLayout(Enum):
    """The files of a split's input directory."""

    ITEMS = auto()  # items.jsonl
    GRAPH = auto()  # items.jsonl and edges.jsonl
    FEEDS = auto()  # <lang>/<id>.xml for each author; the predictions have a file for each author too
    ARBITRARY = auto()  # files that only submissions and the organiser's evaluator parse


@dataclass(frozen=True)
class Target:
    """What a system predicts for each item. The default is one class among the track's labels."""

    field: str = "label"  # its key in the lines of truth.jsonl
    # "module:function" that takes the truth's `Table` and the `TrackSpec`, and returns `TrackTruth.targets`.
    reader: str | None = None
    # "module:function" that takes a `TrackTruth` and an item's index, and returns its target as text. A discrete
    # target that is not a class needs one.
    formatter: str | None = None
    needs_labels: bool = True  # task.yaml must list two or more labels
    allows_labels: bool = True  # if not, a track's labels are always empty
    allows_lists: bool = False  # a JSON list or object is a valid value, which `reader` receives as JSON text
    has_label_columns: bool = False  # a table may have a column for each label in place of `field`
    is_distribution: bool = False  # the labels' probabilities sum to 1, so of two labels one column suffices
    is_discrete: bool = True  # a prediction either equals the truth or is wrong
    names: tuple[str, ...] = ()  # other names that a table of predictions or corrections may give `field`

    @property
    def is_class(self) -> bool:
        return self.reader is None


@dataclass(frozen=True)
class Starter:
    """The system in a starter kit."""

    template: str  # the stem of a `.py-tpl` file in blindrun/export/starter_kit/files/
    description: str  # completes the README's sentence that begins with "system.py"


_TEXT_STARTER = Starter(
    "texts",
    "learns naive Bayes from `$trainDataset/train.jsonl` for each track, reads `$inputDataset/items.jsonl`, "
    "and writes an `id`, a `label` and the positive class's `score` to `$outputDir/predictions.jsonl`",
)


@dataclass(frozen=True)
class Kind(Sequence[Metric]):
    """The declaration of a task kind. It is also the sequence of its `metrics`."""

    metrics: tuple[Metric, ...]  # in their default order: the first ranks
    _: KW_ONLY
    optional_metrics: tuple[Metric, ...] = ()  # a track has these only if task.yaml names them
    input_layout: InputLayout = InputLayout.ITEMS
    target: Target = Target()
    starter: Starter = _TEXT_STARTER
    # A field that partitions the items. It is always a slice, the task has one track, and predictions or a corrected
    # truth may cover only some of its values.
    partition_field: str | None = None
    subgroup_metrics: tuple[Metric, ...] = ()  # if there are any, each split has a subgroups.jsonl
    has_evaluator: bool = False  # the organiser's evaluator reads the truth, and task.yaml declares the metrics
    is_prepared_from_table: bool = False  # `prepare table` writes the task and its further test sets
    is_mixable: bool = False  # a task's tracks may have different kinds, if each of those sets this
    scorer_revision: int = 0  # added to `scoring.SCORER_VERSION`, for a change that affects only this kind

    def __getitem__(self, index: Any) -> Any:
        return self.metrics[index]

    def __len__(self) -> int:
        return len(self.metrics)

    @property
    def supported_metrics(self) -> tuple[Metric, ...]:
        return (*self.metrics, *self.optional_metrics)

    @property
    def has_subgroups(self) -> bool:
        return bool(self.subgroup_metrics)

    @property
    def has_item_outcomes(self) -> bool:
        """Whether each prediction is either correct or incorrect, as McNemar's test and the hardest items need."""
        return self.target.is_discrete and not self.has_evaluator


DEFAULT_KIND = "classification"

# Each key is the kind's name in task.yaml, and the name of its module in `blindrun_tasks.kinds`. Each value is a
# `Kind`, or only the metrics of a kind whose other properties are the defaults.
KINDS: dict[str, Sequence[Metric]] = {
    "classification": Kind(
        CLASSIFICATION_METRICS, optional_metrics=ABSTENTION_METRICS, is_prepared_from_table=True, is_mixable=True
    ),
    "multilabel": Kind(
        MULTILABEL_METRICS,
        target=Target(
            "labels",
            reader="blindrun_tasks.kinds.multilabel:read_targets",
            formatter="blindrun_tasks.kinds.multilabel:format_target",
            allows_lists=True,
            has_label_columns=True,
            names=("categories", "tags", "classes"),
        ),
        starter=Starter(
            "label_sets",
            "learns naive Bayes for each label from `$trainDataset/train.jsonl`, "
            "and writes the `labels` of each item in `$inputDataset/items.jsonl`",
        ),
        is_prepared_from_table=True,
        is_mixable=True,
    ),
    "spans": Kind(
        SPAN_METRICS,
        target=Target(
            "spans",
            reader="blindrun_tasks.kinds.spans:read_targets",
            formatter="blindrun_tasks.kinds.spans:format_target",
            needs_labels=False,
            allows_lists=True,
            names=("span", "offsets", "entities"),
        ),
        starter=Starter(
            "word_spans",
            "learns from `$trainDataset/train.jsonl` which words are often inside a span, "
            "and writes the `spans` of each item in `$inputDataset/items.jsonl`",
        ),
        is_prepared_from_table=True,
        is_mixable=True,
    ),
    "soft": Kind(
        SOFT_METRICS,
        target=Target(
            "distribution",
            reader="blindrun_tasks.kinds.soft:read_targets",
            allows_lists=True,
            has_label_columns=True,
            is_distribution=True,
            is_discrete=False,
            names=("soft label", "probabilities", "probs", "scores", "probability", "prob", "score"),
        ),
        starter=Starter(
            "distributions",
            "learns a softmax model over words from `$trainDataset/train.jsonl`, "
            "and writes the `distribution` of each item in `$inputDataset/items.jsonl`",
        ),
        is_prepared_from_table=True,
        is_mixable=True,
    ),
    "regression": Kind(
        REGRESSION_METRICS,
        target=Target(
            "value",
            reader="blindrun_tasks.kinds.regression:read_targets",
            needs_labels=False,
            allows_labels=False,
            is_discrete=False,
            names=("score", "rating"),
        ),
        starter=Starter(
            "values",
            "learns a linear model over words from `$trainDataset/train.jsonl`, "
            "and writes the `value` of each item in `$inputDataset/items.jsonl`",
        ),
        is_prepared_from_table=True,
        is_mixable=True,
    ),
    "profiling": Kind(
        (MEAN_ACCURACY, *CLASSIFICATION_METRICS),
        input_layout=InputLayout.FEEDS,
        starter=Starter(
            "authors",
            "learns naive Bayes from the authors in `$trainDataset/<lang>/`, reads `$inputDataset/<lang>/<id>.xml`, "
            "and writes a PAN prediction file for each author to `$outputDir/<lang>/<id>.xml`",
        ),
        partition_field="lang",
    ),
    "network": Kind(
        CLASSIFICATION_METRICS,
        optional_metrics=ABSTENTION_METRICS,
        input_layout=InputLayout.GRAPH,
        starter=Starter(
            "users",
            "learns naive Bayes from the posts and neighbours of the users in `$trainDataset/train.jsonl`, reads "
            "`items.jsonl` and `edges.jsonl` in `$inputDataset`, and writes `$outputDir/predictions.jsonl`",
        ),
    ),
    "bias": Kind((*BIAS_METRICS, *CLASSIFICATION_METRICS), subgroup_metrics=SUBGROUP_METRICS, scorer_revision=1),
    "evaluator": Kind(
        (),
        input_layout=InputLayout.ARBITRARY,
        target=Target(needs_labels=False),
        starter=Starter(
            "skeleton",
            "is a skeleton that lists the files in `$trainDataset` and `$inputDataset`. This task has its own "
            "evaluator, so it gets no score until it writes to `$outputDir` what the task's page (`bundle/README.md`) "
            "asks for",
        ),
        has_evaluator=True,
    ),
}


def get_kind(name: str) -> Kind:
    """Return the declaration of the kind `name`. Raise KeyError if `KINDS` has none."""
    declaration = KINDS[name]
    return declaration if isinstance(declaration, Kind) else Kind(tuple(declaration))


def list_table_kinds() -> list[str]:
    """Return the names of the kinds that `prepare table` writes."""
    return [name for name in KINDS if get_kind(name).is_prepared_from_table]


def find_class_kinds(*input_layouts: InputLayout) -> tuple[str, ...]:
    """Return the names of the kinds whose target is a class, and whose inputs have one of `input_layouts`."""
    return tuple(
        name for name in KINDS if get_kind(name).target.is_class and get_kind(name).input_layout in input_layouts
    )
