"""Subgroup bias metrics: Borkan et al.'s three AUCs, and the gap in the rate of positive predictions.

Both summary metrics are non-linear, so sampling noise biases them: it lowers `bias_auc` and raises `bias_parity`. Their
intervals therefore extend further towards the true value.
"""

from statistics import NormalDist

import numpy as np

from blindrun_tasks.statistics.auc import Ranking, resample_auc
from blindrun_tasks.statistics.intervals import (
    EstimateArrays,
    MetricResult,
    Z,
    compute_auc_interval,
    compute_ratio,
    compute_tail_percentiles,
    estimate_proportion,
)
from blindrun_tasks.statistics.subgroups import AUC_CELLS, Subgroups, count_cell_items

POWER = -5
_MIN_AUC = 1e-30  # replaces 0, which has no negative power


def compute_subgroup_aucs(subgroups: Subgroups, ranking: Ranking) -> dict[str, MetricResult]:
    """Return the subgroup, BPSN and BNSP AUCs of `ranking` for each of `subgroups`, by metric name."""
    is_positive, resampling = subgroups.is_positive, subgroups.resampling
    # Split by `inside != is_positive`, the items fall into BPSN's and BNSP's.
    within, across = np.stack(
        [
            [
                count_cell_items(inside, is_positive, resampling, ranking.count_wins(partition))
                for partition in (inside, inside != is_positive)
            ]
            for inside in subgroups.iter_masks()
        ],
        axis=2,
    )
    results = {}
    for name, pair in AUC_CELLS.items():
        cells = list(pair)
        wins, support = (within if name == "subgroup_auc" else across)[cells], subgroups.support[cells]
        value, replicates = resample_auc(wins, support, subgroups.support_replicates[cells], resampling)
        unit_count = np.count_nonzero(support, axis=2).min(axis=0)
        results[name] = MetricResult(compute_auc_interval(value, replicates, unit_count), replicates)
    return results


def compute_parity_gaps(subgroups: Subgroups, flagged: np.ndarray) -> MetricResult:
    """Return each subgroup's fraction of `flagged` (predicted positive) items, minus that of the other items."""
    is_positive, resampling = subgroups.is_positive, subgroups.resampling
    by_cell = np.stack(
        [count_cell_items(inside, is_positive, resampling, flagged) for inside in subgroups.iter_masks()], axis=1
    )
    successes, trials, trial_replicates = (
        counts[::2] + counts[1::2] for counts in (by_cell, subgroups.support, subgroups.support_replicates)
    )
    outside, inside = map(estimate_proportion, successes, trials, strict=True)
    rates = compute_ratio(resampling.compute_replicates(successes), trial_replicates)
    # Newcombe's interval for a difference of proportions.
    gap = inside.value - outside.value
    low = gap - np.hypot(inside.value - inside.low, outside.high - outside.value)
    high = gap + np.hypot(inside.high - inside.value, outside.value - outside.low)
    return MetricResult(EstimateArrays(gap, low, high), rates[1] - rates[0])


def summarise_aucs(overall: MetricResult, aucs: list[MetricResult]) -> MetricResult:
    """Return the mean of the `overall` AUC and the power mean of each of `aucs` over its subgroups."""
    parts = [overall, *aucs]
    if not all(len(part.replicates) for part in parts):
        return _create_undefined(overall)
    value = np.mean([compute_power_mean(part.estimate.value) for part in parts])
    # A power mean lies below each of its tangents. The tangent at the most even AUCs within their intervals bounds it
    # from above, without the bias from subgroups whose AUC is low by chance.
    even = [_find_most_even_values(part.estimate) for part in parts]
    upper_tangent, upper_margin, _ = _evaluate_tangents(parts, even, [part.estimate.high for part in parts])
    observed = [part.estimate.value for part in parts]
    _, lower_margin, noise = _evaluate_tangents(parts, observed, [part.estimate.low for part in parts])
    # The replicates follow the tangent too (the delta method). Through the power mean itself, those of small subgroups
    # get a long lower tail, which would cost paired tests a third of their power.
    return _create_summary(value, value - lower_margin, upper_tangent + upper_margin, value + noise)


def summarise_parity_gaps(gaps: MetricResult) -> MetricResult:
    """Return the mean absolute value of `gaps`."""
    gap, gap_low, gap_high = gaps.estimate
    if not len(gap):
        return _create_undefined(gaps)
    value, noise = np.abs(gap).mean(), _centre_replicates(gaps.replicates)
    # The bootstrap underestimates the variance of a small subgroup with a constant prediction, so scale the noise up to
    # the subgroup's interval.
    standard_error = np.where(gap < 0, gap_high - gap, gap - gap_low) / Z
    noise *= np.maximum(compute_ratio(standard_error, noise.std(axis=1).round(12), default=1), 1)[:, None]
    # Noise inflates the mean most where gaps are near 0, so take each as near to 0 as its interval allows.
    nearest_to_zero = np.clip(0, gap_low, gap_high)[:, None]
    _, inflation = compute_tail_percentiles((np.abs(nearest_to_zero + noise) - np.abs(nearest_to_zero)).mean(axis=0))
    high = value + _compute_margin((np.where(gap < 0, -1, 1)[:, None] * noise).mean(axis=0))
    if np.ptp(noise) < 1e-12:
        inflation, high = value - np.abs(nearest_to_zero).mean(), np.maximum(-gap_low, gap_high).mean()
    return _create_summary(value, value - inflation, high, np.abs(gaps.replicates).mean(axis=0))


def compute_power_mean(aucs: np.ndarray) -> np.ndarray:
    """Return the power mean of `aucs` over the first axis."""
    return np.mean(np.maximum(aucs, _MIN_AUC) ** POWER, axis=0) ** (1 / POWER)


def _find_most_even_values(estimate: EstimateArrays) -> np.ndarray:
    """Return the values nearest to their median within simultaneous (Bonferroni) 95% intervals."""
    value, low, high = estimate
    scale = NormalDist().inv_cdf(1 - 0.025 / len(value)) / Z
    return np.clip(np.median(value), value - scale * (value - low), value + scale * (high - value))


def _evaluate_tangents(
    parts: list[MetricResult], points: list[np.ndarray], bounds: list[np.ndarray]
) -> tuple[float, float, np.ndarray]:
    """Return the mean of the power means' tangents at `points`, its 95% margin towards `bounds`, and its noise.

    The bootstrap underestimates the variance of an AUC on few items, and finds none on one item. The variance that
    the AUC's own bound implies beyond that is added: the method of variance estimates recovery.
    """
    values, noises, extra_margins = [], [], []
    for part, point, bound in zip(parts, points, bounds, strict=True):
        slope = (np.maximum(point, _MIN_AUC) / compute_power_mean(point)) ** (POWER - 1) / len(point)
        values.append(slope @ part.estimate.value)
        noises.append((slope[:, None] * _centre_replicates(part.replicates)).sum(axis=0))
        excess = (bound - part.estimate.value) ** 2 - Z**2 * part.replicates.var(axis=1)
        extra_margins.append(np.sqrt((slope**2 * np.maximum(excess, 0)).sum()))
    noise = np.mean(noises, axis=0)
    # The parts share items, so their extra margins are added as if fully correlated.
    return float(np.mean(values)), float(np.hypot(_compute_margin(noise), np.mean(extra_margins))), noise


def _centre_replicates(replicates: np.ndarray) -> np.ndarray:
    return replicates - replicates.mean(axis=1, keepdims=True)


def _compute_margin(noise: np.ndarray) -> float:
    """Return the larger absolute value of the 2.5th and 97.5th percentiles of `noise`."""
    return float(np.abs(compute_tail_percentiles(noise)).max())


def _create_summary(value: float, low: float, high: float, replicates: np.ndarray) -> MetricResult:
    bounds = np.array([[value], [np.clip(low, 0, value)], [np.clip(high, value, 1)]])
    return MetricResult(EstimateArrays(*bounds), replicates[None])


def _create_undefined(template: MetricResult) -> MetricResult:
    return MetricResult(EstimateArrays(*np.full((3, 1), np.nan)), np.full((1, template.replicates.shape[1]), np.nan))


def compute_bias_metrics(
    subgroups: Subgroups, ranking: Ranking, overall: MetricResult, flagged: np.ndarray
) -> tuple[dict[str, MetricResult], dict[str, MetricResult]]:
    """Return the two summary metrics, and the per-subgroup metrics, each by name."""
    table = compute_subgroup_aucs(subgroups, ranking) | {"parity_gap": compute_parity_gaps(subgroups, flagged)}
    included = {name: table[name].select_slices(mask) for name, mask in subgroups.inclusion_masks.items()}
    summary = summarise_aucs(overall, [included[name] for name in AUC_CELLS])
    if np.ptp(ranking.scores) == 0 and np.isfinite(summary.estimate.value).all():
        summary = overall  # constant scores make each AUC exactly 0.5, at any subgroup size
    return {"bias_auc": summary, "bias_parity": summarise_parity_gaps(included["parity_gap"])}, table
