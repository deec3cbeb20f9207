"""Simulated test sets whose true metrics are known, for checking intervals and tests.

A score is normal with unit variance, around +MARGIN for a positive item and -MARGIN for a negative one, plus its
subgroup's offset. Most of its noise is shared within a group, and part of it by all systems.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from blindrun_tasks.comparing import count_test_groups
from blindrun_tasks.declarations.metrics import BIAS_METRICS, CLASSIFICATION_METRICS, Metric
from blindrun_tasks.spec import TrackSpec
from blindrun_tasks.statistics.auc import Ranking
from blindrun_tasks.statistics.bias import compute_bias_metrics
from blindrun_tasks.statistics.comparison import SIGNIFICANCE_LEVEL, paired, tied_with_best
from blindrun_tasks.statistics.confusion import ConfusionSample, compute_mean_accuracy
from blindrun_tasks.statistics.intervals import MetricResult
from blindrun_tasks.statistics.permutation import create_item_arrays, permute_difference
from blindrun_tasks.statistics.resampling import Resampling
from blindrun_tasks.statistics.slicing import Slicing
from blindrun_tasks.statistics.subgroups import Subgroups
from tests.support.reference_permutation import compute_p_values

POSITIVE_FRACTION, MARGIN = 0.4, 0.8
compute_normal_cdf = np.vectorize(NormalDist().cdf)


class System(NamedTuple):
    """How a system's mean scores differ from the test set's default."""

    margin: float = MARGIN
    score_offsets: tuple[float, ...] | None = None
    subgroup_margins: tuple[float, ...] | None = None  # replace `margin` in each subgroup


class Sample(NamedTuple):
    """One draw of the test set."""

    label: np.ndarray
    group: np.ndarray
    whole_split: Slicing
    languages: Slicing
    subgroups: Subgroups | None


class Run(NamedTuple):
    scores: np.ndarray
    metrics: dict[str, MetricResult]
    item_arrays: dict[str, np.ndarray]

    def get_value(self, metric):
        return self.metrics[metric].estimate.value[0]

    def get_replicates(self, metric):
        return self.metrics[metric].replicates[0]


@dataclass
class SimulatedTestSet:
    """`group_count` groups of `group_size` items. Each subgroup has `subgroup_fraction` of the groups."""

    group_count: int
    group_size: int = 1
    score_offsets: tuple[float, ...] = ()  # one for each subgroup
    subgroup_fraction: float = 0.1

    def compute_true_values(self):
        part_fractions = np.array(
            [self.subgroup_fraction] * len(self.score_offsets) + [1 - self.subgroup_fraction * len(self.score_offsets)]
        )
        score_offsets = np.array([*self.score_offsets, 0])
        recalls, false_positive_rates = (
            compute_normal_cdf(MARGIN + score_offsets),
            compute_normal_cdf(score_offsets - MARGIN),
        )
        true_positive, false_positive = (
            POSITIVE_FRACTION * part_fractions @ recalls,
            (1 - POSITIVE_FRACTION) * part_fractions @ false_positive_rates,
        )
        false_negative, true_negative = POSITIVE_FRACTION - true_positive, 1 - POSITIVE_FRACTION - false_positive
        f1s = [
            2 * correct / (2 * correct + false_negative + false_positive) for correct in (true_positive, true_negative)
        ]
        aucs = compute_normal_cdf(
            (2 * MARGIN + score_offsets[:, None] - score_offsets) / 2**0.5
        )  # positives x negatives, by part
        values = {
            "accuracy": true_positive + true_negative,
            "mean_accuracy": true_positive + true_negative,
            "recall": true_positive / POSITIVE_FRACTION,
            "precision": true_positive / (true_positive + false_positive),
            "f1": f1s[0],
            "macro_f1": sum(f1s) / 2,
            "weighted_f1": POSITIVE_FRACTION * f1s[0] + (1 - POSITIVE_FRACTION) * f1s[1],
            "roc_auc": part_fractions @ aucs @ part_fractions,
        }
        if self.score_offsets:
            background = (part_fractions * (1 - np.eye(len(part_fractions))) / (1 - part_fractions[:, None]))[:-1]
            subgroup_aucs = [np.diag(aucs)[:-1], (background * aucs.T[:-1]).sum(1), (background * aucs[:-1]).sum(1)]
            rates = POSITIVE_FRACTION * recalls + (1 - POSITIVE_FRACTION) * false_positive_rates
            gaps = rates[:-1] - background @ rates
            values["bias_auc"] = np.mean(
                [values["roc_auc"], *(np.mean(auc_values**-5) ** -0.2 for auc_values in subgroup_aucs)]
            )
            values["bias_parity"] = np.abs(gaps).mean()
            values |= {"subgroup_auc": subgroup_aucs[0][0], "bpsn_auc": subgroup_aucs[1][0], "parity_gap": gaps[0]}
        return values

    def generate_trials(self, trial_count, systems, seed=0):
        """Yield `trial_count` samples, each with a run of each of `systems`."""
        rng = np.random.default_rng(seed)
        group = np.repeat(np.arange(self.group_count), self.group_size)
        for trial in range(trial_count):
            if trial % 20 == 0:
                resampling = Resampling.draw(group, b"%d" % trial)
            label = (rng.random(self.group_count) < POSITIVE_FRACTION).astype(int)[group]
            part = np.minimum(rng.random(self.group_count) // self.subgroup_fraction, len(self.score_offsets)).astype(
                int
            )[group]
            options = {"group": group, "resampling": resampling}
            members = {str(index): np.flatnonzero(part == index) for index in range(len(self.score_offsets))}
            sample = Sample(
                label,
                group,
                Slicing.build(("",), group * 0, label=label, class_count=2, **options),
                Slicing.build(("en", "es"), np.minimum(group % 3, 1), label=label, class_count=2, **options),
                Subgroups.build(members, is_positive=label == 1, **options) if members else None,
            )
            shared_noise, runs = 0.48 * rng.normal(size=self.group_count)[group], []
            for system in systems:
                margins = np.array(
                    [*(system.subgroup_margins or [system.margin] * len(self.score_offsets)), system.margin]
                )
                means = (2 * label - 1) * margins[part] + np.array([*(system.score_offsets or self.score_offsets), 0])[
                    part
                ]
                noise = 0.64 * rng.normal(size=self.group_count)[group] + 0.6 * rng.normal(size=len(group))
                runs.append(score_run(sample, means + shared_noise + noise))
            yield sample, runs

    def measure_coverage(self, trial_count):
        """Return the fraction of each metric's intervals that contain the true value."""
        true_values, outcomes = self.compute_true_values(), defaultdict(list)
        for _, [run] in self.generate_trials(trial_count, [System()]):
            for metric in true_values.keys() & run.metrics.keys():
                value, low, high = (array[0] for array in run.metrics[metric].estimate)
                if np.isfinite(value):
                    outcomes[metric].append(low <= true_values[metric] <= high)
        return {metric: float(np.mean(outcomes[metric])) for metric in true_values if metric in outcomes}

    def measure_rejection_rate(self, trial_count, systems, metrics):
        """Return the fraction of trials in which any of `systems` is significantly worse than the best, by metric."""
        counts = dict.fromkeys(metrics, 0)
        for sample, runs in self.generate_trials(trial_count, systems):
            for metric in metrics:
                is_defined = np.isfinite([run.get_value(metric) for run in runs])
                counts[metric] += bool((is_defined & ~find_ties(sample, runs, metric)).any())
        return {metric: count / trial_count for metric, count in counts.items()}

    def measure_power(self, trial_count, other_system, metrics):
        """Return, by metric, how often `paired` and the reference test distinguish `other_system` from the default."""
        rng, outcomes = np.random.default_rng(1), defaultdict(list)
        for sample, runs in self.generate_trials(trial_count, [System(), other_system]):
            if sample.subgroups and not np.isfinite(runs[0].get_value("bias_auc")):
                continue
            reference = compute_p_values(sample, runs[0].scores, runs[1].scores, metrics, rng)
            for metric in metrics:
                outcomes[metric].append([compare_runs(sample, *runs, metric).p_value, reference[metric]])
        return {
            metric: (np.array(p_values) <= SIGNIFICANCE_LEVEL).mean(axis=0).tolist()
            for metric, p_values in outcomes.items()
        }


def compare_runs(sample, a, b, metric):
    values, replicates = (a.get_value(metric), b.get_value(metric)), (run.get_replicates(metric) for run in (a, b))
    permuted = _permute_runs(sample, [a, b], metric, 0, 1)
    return paired(*values, *replicates, groups=_count_groups(sample, metric), permuted=permuted)


def find_ties(sample, runs, metric):
    return tied_with_best(
        np.array([run.get_value(metric) for run in runs]),
        np.stack([run.get_replicates(metric) for run in runs]),
        higher_is_better=metric != "bias_parity",
        groups=_count_groups(sample, metric),
        permute=partial(_permute_runs, sample, runs, metric),
    )


def _count_groups(sample, metric):
    track = TrackSpec(name="main", labels=["0", "1"], positive="1")
    confusion = {"labels": track.labels, "counts": np.diag(np.bincount(sample.label, minlength=2))}
    return count_test_groups(track, metric, int(sample.whole_split.group_counts[0]), confusion)


def _permute_runs(sample, runs, metric, index_a, index_b):
    declaration = next((declared for declared in BIAS_METRICS if declared.name == metric), Metric(metric))
    return permute_difference(sample.subgroups, declaration, runs[index_a].item_arrays, runs[index_b].item_arrays)


def score_run(sample, scores):
    ranking, flagged = Ranking(scores, sample.label, 1), scores > 0
    metrics = {"roc_auc": MetricResult(*ranking.compute_roc_auc(sample.whole_split))}
    if sample.subgroups:
        summaries, table = compute_bias_metrics(sample.subgroups, ranking, metrics["roc_auc"], flagged)
        return Run(scores, metrics | summaries | table, create_item_arrays(ranking, flagged))
    confusion_sample = ConfusionSample(sample.whole_split, sample.label, flagged.astype(int), 1)
    confusion_metrics = (metric for metric in CLASSIFICATION_METRICS if metric.is_confusion_metric)
    metrics |= {metric.name: resolve_name(metric.function)(confusion_sample) for metric in confusion_metrics}
    metrics["mean_accuracy"] = compute_mean_accuracy(
        ConfusionSample(sample.languages, sample.label, confusion_sample.predicted, 1)
    )
    return Run(scores, metrics, {})
