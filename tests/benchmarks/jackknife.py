"""The coverage and level of an evaluator's jackknife, by a seeded simulation of macro-F1 without containers."""

import numpy as np

from blindrun_tasks.statistics.comparison import paired, tied_with_best
from blindrun_tasks.statistics.jackknife import MAX_BLOCKS, draw_multipliers, estimate_jackknife
from tests.benchmarks.measurements import Measurement

TRIAL_COUNT, SYSTEM_COUNT = 4000, 5
POSITIVE_RATE, ERROR_RATE = 0.3, 0.2


def run_benchmark():
    rng = np.random.default_rng(1)
    for item_count in (60, 300, 3000):
        rates = simulate_jackknife(item_count, TRIAL_COUNT, rng)
        for name, rate in zip(("Coverage", "Level, 2 systems", f"Level, {SYSTEM_COUNT} systems"), rates, strict=True):
            yield Measurement(f"{name}, {item_count:,} items", 100 * rate, "%", note=f"{TRIAL_COUNT:,} trials")


def simulate_jackknife(item_count, trial_count, rng):
    """Return how often an interval covers, two equal systems differ, and any of SYSTEM_COUNT differs from the best."""
    true_positive_rate = POSITIVE_RATE * (1 - ERROR_RATE)
    predicted_rate = true_positive_rate + (1 - POSITIVE_RATE) * ERROR_RATE
    true_value = _compute_macro_f1(np.array([true_positive_rate, POSITIVE_RATE, predicted_rate, 1]))
    multipliers = [draw_multipliers(MAX_BLOCKS, bytes([seed])) for seed in range(50)]
    shape, outcomes = (MAX_BLOCKS, item_count // MAX_BLOCKS), []
    for trial in range(trial_count):
        gold, is_error_shared = rng.random(shape) < POSITIVE_RATE, rng.random(shape) < 0.5
        is_wrong = np.where(is_error_shared, rng.random(shape), rng.random((SYSTEM_COUNT, *shape))) < ERROR_RATE
        runs = []
        for predicted in gold ^ is_wrong:
            counts = np.stack([gold & predicted, gold, predicted, np.ones(shape)], axis=-1).sum(axis=1)
            value = _compute_macro_f1(total := counts.sum(axis=0))
            runs.append((value, *estimate_jackknife(value, _compute_macro_f1(total - counts), multipliers[trial % 50])))
        values, margins, replicates = map(np.array, zip(*runs, strict=True))
        outcomes.append(
            (
                abs(values[0] - true_value) <= margins[0],
                paired(*values[:2], *replicates[:2], groups=item_count).p_value <= 0.05,
                not tied_with_best(values, replicates, higher_is_better=True, groups=item_count).all(),
            )
        )
    return np.mean(outcomes, axis=0)


def _compute_macro_f1(counts):
    """Return macro-F1 from the true positives, positives, predicted positives and items along the last axis."""
    true_positives, positives, predicted, items = np.moveaxis(counts, -1, 0)
    true_negatives = items - positives - predicted + true_positives
    return true_positives / (positives + predicted) + true_negatives / (2 * items - positives - predicted)
