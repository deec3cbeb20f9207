"""The JSON form of a score, which `blindrun score --json` prints and the site stores."""

from typing import Literal, NotRequired, TypedDict


class EstimateJson(TypedDict):
    """A value with its 95% confidence interval. None means undefined."""

    value: float | None
    low: float | None
    high: float | None


class SliceSizeJson(TypedDict):
    items: int
    groups: int


class ConfusionJson(TypedDict, total=False):
    """A confusion matrix with a row for each true label. It is empty for a task kind that has none."""

    labels: list[str]
    counts: list[list[int]]


class LabelChartJson(TypedDict):
    """The chart of a `multilabel` track. Each list has an element for each label. None means undefined."""

    type: Literal["labels"]
    labels: list[str]
    precision: list[float | None]
    recall: list[float | None]
    f1: list[float | None]
    support: list[int]  # the items that have the label in the truth


class SpanChartJson(TypedDict):
    """The chart of a `spans` track: a histogram of the items' `char_f1`, and the totals of marked characters."""

    type: Literal["spans"]
    f1_edges: list[float]  # the 11 edges of 10 bins; a bin includes its lower edge, and the last also 1
    f1_counts: list[int]  # the items in each bin
    true_characters: int
    predicted_characters: int
    correct_characters: int  # those in both the truth and the predictions


class ReliabilityChartJson(TypedDict):
    """The chart of a `soft` track. The confusion matrix of the majority labels is in the score's `confusion`.

    The predicted probabilities fall into 10 bins of equal width. An empty bin has None as its means.
    """

    type: Literal["reliability"]
    label: str | None  # with two labels, the one whose probability is binned; None where all labels are pooled
    edges: list[float]
    counts: list[int]  # the probabilities in each bin
    mean_predicted: list[float | None]
    mean_true: list[float | None]


class GridChartJson(TypedDict):
    """The chart of a `regression` track: a two-dimensional histogram, with at most 20 bins on each axis."""

    type: Literal["grid"]
    true_edges: list[float]
    predicted_edges: list[float]
    counts: list[list[int]]  # a row for each bin of true values, and a column for each bin of predicted values


type ChartJson = LabelChartJson | SpanChartJson | ReliabilityChartJson | GridChartJson
type MetricsJson = dict[str, EstimateJson]


class ScoreDetailJson(TypedDict):
    """A score without its metrics on the whole split. In `sizes`, the whole split has the name ""."""

    slices: dict[str, MetricsJson]
    sizes: dict[str, SliceSizeJson]
    confusion: NotRequired[ConfusionJson]
    chart: NotRequired[ChartJson]  # of the whole split, and as secret as `confusion`
    left_out: NotRequired[dict[str, list[str]]]


class ScoreJson(ScoreDetailJson):
    metrics: MetricsJson
