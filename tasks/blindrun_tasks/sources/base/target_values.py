"""What `prepare` needs to know about each target that is not one class: its labels, strata and summary."""

import json
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from blindrun_tasks.validation.target_classes import compute_quantile_bins

NO_LABEL = "(none)"


class TargetHandler:
    """Operations on the JSON values of one target field. The defaults are for a list of labels."""

    accepts_several_columns = False  # by default, as one track
    accepts_positive = False
    accepts_empty_cell = False  # as the empty list
    accepts_threshold = False  # for a column of fractions for each label
    has_mean = False

    def describe_format(self, labels: Sequence[str]) -> tuple[str, Any]:
        """Return the task page's description of a value in a track with `labels`, and an example."""
        return "a list of all the labels that apply, which may be empty", labels[:2]

    def get_labels(self, value: Any) -> list[str]:
        """Return the labels that `value` names."""
        return value

    def rename_labels(self, value: Any, names: Mapping[str, str]) -> Any:
        """Return `value` with each label replaced by its entry in `names`, and without those whose entry is empty."""
        return sorted({names[label] for label in value} - {""})

    def compute_mean(self, values: Sequence[Any]) -> Any:
        """Return the mean of `values`, those of one item's annotators. It needs `has_mean`."""
        raise NotImplementedError

    def summarise_values(self, values: Sequence[Any]) -> list[list[str]]:
        """Return the names under which the report counts each of `values`."""
        return [self.get_labels(value) or [NO_LABEL] for value in values]

    def compute_strata(self, values: Sequence[Any]) -> list[str]:
        """Return the stratum of each of `values`: its rarest name, so that rare labels get into every split."""
        summaries = self.summarise_values(values)
        counts = Counter(name for names in summaries for name in names)
        return [min(names, key=lambda name: (counts[name], name)) for names in summaries]


class _LabelListHandler(TargetHandler):
    accepts_several_columns = accepts_empty_cell = accepts_threshold = True


class _SpanHandler(TargetHandler):
    accepts_empty_cell = True

    def describe_format(self, labels: Sequence[str]) -> tuple[str, Any]:
        return (
            f"a list of `[start, end{', label' * bool(labels)}]`, which may be empty. Offsets count the Unicode "
            "characters of `text` from 0, and `end` is excluded",
            [[0, 5, *labels[:1]], [12, 20, *labels[-1:]]],
        )

    def get_labels(self, value: Any) -> list[str]:
        return list(dict.fromkeys(label for span in value for label in span[2:]))

    def rename_labels(self, value: Any, names: Mapping[str, str]) -> Any:
        spans = dict.fromkeys((*span[:2], *(names[label] for label in span[2:])) for span in value)
        return [list(span) for span in spans if span[-1] != ""]

    def summarise_values(self, values: Sequence[Any]) -> list[list[str]]:
        return [self.get_labels(value) or ["with spans" if value else "without spans"] for value in values]


class _DistributionHandler(TargetHandler):
    accepts_several_columns = accepts_positive = has_mean = True

    def describe_format(self, labels: Sequence[str]) -> tuple[str, Any]:
        example = dict.fromkeys(labels, 0.0) | {labels[0]: 0.25, labels[1]: 0.75}
        return "an object with the probability of each label; they add up to 1", example

    def get_labels(self, value: Any) -> list[str]:
        return list(value)

    def rename_labels(self, value: Any, names: Mapping[str, str]) -> Any:
        """Merged labels add up. Without a removed label, the others are rescaled, or None is returned."""
        merged: dict[str, float] = defaultdict(float)
        for label, probability in value.items():
            merged[names[label]] += probability
        total = sum(merged.values()) if merged.pop("", 0) else 1
        return {label: merged[label] / total for label in sorted(merged)} if total else None

    def compute_mean(self, values: Sequence[Any]) -> Any:
        labels = sorted(set().union(*values))
        return {label: statistics.mean(value.get(label, 0.0) for value in values) for label in labels}

    def summarise_values(self, values: Sequence[Any]) -> list[list[str]]:
        majorities = ([label for label in value if value[label] == max(value.values())] for value in values)
        return [labels if len(labels) == 1 else ["(tie)"] for labels in majorities]


class _NumberHandler(TargetHandler):
    has_mean = True

    def describe_format(self, labels: Sequence[str]) -> tuple[str, Any]:
        return "a number on the scale of the training data", 0.5

    def get_labels(self, value: Any) -> list[str]:
        return []

    def rename_labels(self, value: Any, names: Mapping[str, str]) -> Any:
        return value

    def compute_mean(self, values: Sequence[Any]) -> Any:
        return statistics.mean(values)

    def summarise_values(self, values: Sequence[Any]) -> list[list[str]]:
        median = statistics.median(values or [0])
        return [[f"{'>' if value > median else '<='} {median:g}"] for value in values]

    def compute_strata(self, values: Sequence[Any]) -> list[str]:
        return list(map(str, compute_quantile_bins(values).tolist()))


TARGET_HANDLERS: dict[str, TargetHandler] = {  # by `Target.field`
    "labels": _LabelListHandler(),
    "spans": _SpanHandler(),
    "distribution": _DistributionHandler(),
    "value": _NumberHandler(),
}


def decode_targets(cells: Iterable[str]) -> list[Any]:
    """Return the values of `cells`, the JSON texts in which items hold the targets that are not one class."""
    return json.loads(f"[{','.join(cells)}]")
