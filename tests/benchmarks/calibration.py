"""By seeded simulation: the coverage of 95% intervals, and the level and power of the paired tests."""

import numpy as np

from tests.benchmarks import kind_calibration
from tests.benchmarks.measurements import Measurement, compute_simulation_margin
from tests.support.simulation import SimulatedTestSet, System

ORDINARY = ["macro_f1", "f1", "precision", "recall", "accuracy", "weighted_f1", "roc_auc", "mean_accuracy"]
BIAS = ["bias_auc", "bias_parity"]


def _create_score_offsets(subgroup_count, max_offset):
    return tuple(np.linspace(max_offset, -max_offset / 2, subgroup_count))


COVERAGE = {
    "30 items": SimulatedTestSet(30),
    "30 groups of 6": SimulatedTestSet(30, 6),
    "300 groups of 6": SimulatedTestSet(300, 6),
    "5 fair subgroups of 30": SimulatedTestSet(300, 1, _create_score_offsets(5, 0)),
    "5 biased subgroups of 30": SimulatedTestSet(300, 1, _create_score_offsets(5, 1)),
    "5 subgroups of 30 groups": SimulatedTestSet(300, 3, _create_score_offsets(5, 0.4)),
    "20 fair subgroups of 4": SimulatedTestSet(400, 1, _create_score_offsets(20, 0), 0.01),
    "4 biased subgroups of 400": SimulatedTestSet(2000, 1, _create_score_offsets(4, 1), 0.2),
}
# Each has a system that is a little worse than the default one, so that no test has full power.
COMPARISONS = {
    "40 items": (SimulatedTestSet(40), System(0.15)),
    "400 items": (SimulatedTestSet(400), System(0.6)),
    "100 groups of 6": (SimulatedTestSet(100, 6), System(0.5)),
    "subgroups of 30": (
        SimulatedTestSet(200, 1, _create_score_offsets(5, 0.3), 0.15),
        System(0.7, _create_score_offsets(5, 1.3)),
    ),
    "subgroups of 4": (SimulatedTestSet(200, 1, _create_score_offsets(10, 0), 0.02), System(0.5, (1.1, -1.1) * 5)),
}
# Pairs with equal true values that are not exchangeable: each system is biased against other subgroups.
UNEXCHANGEABLE = {
    "bias_auc": [System(subgroup_margins=tuple(np.roll([-0.4] + [0.8] * 5, shift))) for shift in (0, 1)],
    "bias_parity": [System(score_offsets=(offset, -offset) * 3) for offset in (1, -1)],
}


def run_benchmark():
    """Yield coverage, power and level.

    The targets for coverage and level allow two standard errors of the simulation.
    """
    yield from measure_coverage()
    yield from measure_power()
    yield from measure_level()
    yield from kind_calibration.run_benchmark()


def measure_coverage(trial_count=1000):
    for name, test_set in COVERAGE.items():
        for metric, fraction in test_set.measure_coverage(trial_count).items():
            if not test_set.score_offsets or metric in BIAS:
                title, target = f"Coverage of {metric}, {name}", 95 - compute_simulation_margin(trial_count)
                yield Measurement(title, 100 * fraction, "%", at_least=target, note=f"{trial_count} trials")


def measure_power(trial_count=400):
    for name, (test_set, other_system) in COMPARISONS.items():
        powers = test_set.measure_power(trial_count, other_system, BIAS if test_set.score_offsets else ORDINARY)
        for metric, (power, reference_power) in powers.items():
            title = f"Power / permutation test's: {metric}, {name}"
            note = f"{power:.1%} / {reference_power:.1%}; {trial_count} trials"
            yield Measurement(title, 100 * power / reference_power, "%", at_least=85, note=note)


def measure_level():
    for name, (test_set, _) in COMPARISONS.items():
        for system_count, trial_count in ((2, 1000), (20, 150), (66, 300 if name == "400 items" else 50)):
            systems, metrics = [System()] * system_count, BIAS if test_set.score_offsets else ORDINARY
            for metric, rate in test_set.measure_rejection_rate(trial_count, systems, metrics).items():
                yield _report_level(f"{system_count} equal systems: {metric}, {name}", rate, trial_count)
    for metric, systems in UNEXCHANGEABLE.items():
        rates = SimulatedTestSet(500, 1, (0,) * 6, 0.15).measure_rejection_rate(500, systems, [metric])
        yield _report_level(f"equal values, other biases: {metric}", rates[metric], 500)


def _report_level(title, rate, trial_count):
    target = 5 + compute_simulation_margin(trial_count)
    return Measurement(f"Level, {title}", 100 * rate, "%", at_most=target, note=f"{trial_count} trials")
