"""The bias kind: classification, evaluated by its consistency across subgroups such as the texts with a keyword."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.core.messages import Message, OptionRef
from blindrun_tasks.data.results import TrackScore
from blindrun_tasks.data.truth import TrackTruth, Truth
from blindrun_tasks.declarations.metrics import SUBGROUP_METRIC_NAMES
from blindrun_tasks.errors import InputError
from blindrun_tasks.kinds.classification import LabelSample, Predictions, check_format, score_track, score_tracks
from blindrun_tasks.spec.bundle_layout import Bundle
from blindrun_tasks.statistics.bias import compute_bias_metrics
from blindrun_tasks.statistics.intervals import MetricResult
from blindrun_tasks.statistics.permutation import create_item_arrays
from blindrun_tasks.validation import items

__all__ = ["check_data", "check_format", "score_predictions"]


class SmallSubgroupsError(InputError):
    """No subgroup of a split is large enough to count in the bias metrics."""


class BiasSample(LabelSample):
    """The whole split of a bias task."""

    @cached_property
    def bias_results(self) -> dict[str, MetricResult]:
        """The bias metrics and the subgroup metrics by name. Empty without subgroups or without scores."""
        if self.truth.subgroups is None or self.ranking is None:
            return {}
        overall = MetricResult(*self.ranking.compute_roc_auc(self.slicing))
        summaries, table = compute_bias_metrics(
            self.truth.subgroups, self.ranking, overall, self.predicted == self.positive
        )
        return summaries | table


def compute_bias_auc(sample: BiasSample) -> MetricResult | None:
    return sample.bias_results.get("bias_auc")


def compute_bias_parity(sample: BiasSample) -> MetricResult | None:
    return sample.bias_results.get("bias_parity")


def check_data(bundle: Bundle, truths: Mapping[str, Truth]) -> list[str]:
    warnings = items.check_data(bundle, truths)
    for split, truth in truths.items():
        for name, track in truth.tracks.items():
            location = f"the split {quote_value(split)}" + (f", track {name}" if len(truth.spec.tracks) > 1 else "")
            if "bias_auc" not in track.spec.metrics:
                continue
            excluded = track.subgroups.left_out if track.subgroups else {}
            min_size = int(track.subgroups.min_class_sizes.max()) if track.subgroups else 0
            if not (track.subgroups and track.subgroups.inclusion_masks["subgroup_auc"].any()):
                requirement = f"{min_size:,} items of each class" if min_size > 1 else "items of both classes"
                problem = f"In {location}, no subgroup has {requirement}, so bias_auc is undefined"
                if split != "smoke":
                    hint = Message(t", or lower {OptionRef('min-class-size')}") if min_size > 1 else ""
                    raise SmallSubgroupsError(
                        t"{problem}. Choose more frequent ones than {format_examples(excluded)}{hint}."
                    )
                warnings.append(f"{problem} there.")
            elif excluded and split != "smoke":
                reason = "the means that the truth does not define for them"
                if min_size:
                    reason = f"bias_auc and bias_parity, with fewer than {format_count(min_size, 'item')} of a class"
                warnings.append(
                    f"In {location}, {format_count(len(excluded), 'subgroup')} of {len(track.subgroups.names)} will "
                    f"be left out of {reason}: {format_examples(excluded, 500)}."
                )
    return warnings


def score_predictions(truth: Truth, predictions: Path, track: str | None) -> list[TrackScore]:
    return score_tracks(truth, predictions, track, _score_track)


def _score_track(truth: TrackTruth, predictions: Predictions) -> TrackScore:
    sample = BiasSample.build(truth, predictions, truth.slicings[0])
    result = score_track(truth, predictions, sample)
    if truth.subgroups is None:
        return result
    result.left_out = truth.subgroups.left_out
    if predictions.ranking is None:
        return result
    result.item_arrays = create_item_arrays(predictions.ranking, predictions.predicted == sample.positive)
    estimates = {name: sample.bias_results[name].estimate for name in SUBGROUP_METRIC_NAMES}
    result.add_results(truth.subgroups, SUBGROUP_METRIC_NAMES, estimates, {})
    return result
