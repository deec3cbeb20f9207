"""The part of `calibration` for the multilabel, spans, soft and regression kinds, and for abstention.

A batch of trials is scored in one call, with a slice for each trial.
"""

from collections import defaultdict

import numpy as np

from blindrun_tasks.statistics.comparison import SIGNIFICANCE_LEVEL, paired, tied_with_best
from blindrun_tasks.statistics.resampling import Resampling
from blindrun_tasks.statistics.slicing import Slicing
from tests.benchmarks.kind_scenarios import SCENARIO_CLASSES, draw_runs
from tests.benchmarks.measurements import Measurement, compute_simulation_margin

SCENARIOS = [scenario_class(is_skewed) for scenario_class in SCENARIO_CLASSES for is_skewed in (False, True)]
LOSSES = {"cross_entropy", "manhattan", "js_divergence", "rmse", "mae"}
POPULATION_SIZE = 500_000
BATCH_SIZE = 50
PERMUTATION_COUNT = 199
# Each setting is the number of groups, their size and the number of trials; for the level, also that of the systems.
COVERAGE_SETTINGS = [(30, 1, 1000), (30, 6, 1000), (200, 1, 1000), (2000, 1, 500)]
LEVEL_SETTINGS = [(30, 1, 1000, 2), (100, 3, 1000, 2), (2000, 1, 1000, 2), (30, 1, 100, 20), (200, 1, 100, 20)]
# Here the last is the worse system's `error_scale`, at which no test has full power.
POWER_SETTINGS = [(40, 1, 150, 2.0), (200, 1, 100, 1.4)]


def run_benchmark():
    yield from measure_coverage()
    yield from measure_level()
    yield from measure_power()


def measure_coverage(scenarios=SCENARIOS, settings=COVERAGE_SETTINGS):
    """Yield how often an interval, where it is defined, contains the reference value on a large population."""
    for scenario in scenarios:
        truth, [predicted] = draw_runs(scenario, np.random.default_rng(1), POPULATION_SIZE, 1, [1])
        true_values = {metric: reference(truth, predicted) for metric, reference in scenario.references.items()}
        for group_count, group_size, trial_count in settings:
            outcomes = defaultdict(list)
            for _, _, [results] in _generate_batches(scenario, group_count, group_size, trial_count, [1]):
                for metric, ((values, lows, highs), _) in results.items():
                    is_covered = (lows <= true_values[metric]) & (true_values[metric] <= highs)
                    outcomes[metric].extend(is_covered[np.isfinite(values)])
            for metric, is_covered in outcomes.items():
                title = f"Coverage of {metric}, {scenario}, {group_count} groups of {group_size}"
                target = 95 - compute_simulation_margin(trial_count)
                yield Measurement(title, 100 * np.mean(is_covered), "%", at_least=target, note=f"{trial_count} trials")


def measure_level(scenarios=SCENARIOS, settings=LEVEL_SETTINGS):
    """Yield how often the paired test separates two equal systems, or any of more is not tied with the best."""
    for scenario in scenarios:
        for group_count, group_size, trial_count, system_count in settings:
            counts = dict.fromkeys(scenario.references, 0)
            for _, _, runs in _generate_batches(scenario, group_count, group_size, trial_count, [1] * system_count):
                for metric in counts:
                    for values, replicates in _split_trials(runs, metric):
                        if system_count == 2:
                            counts[metric] += _is_significant(values, replicates, group_count)
                        else:
                            options = {"higher_is_better": metric not in LOSSES, "groups": group_count}
                            counts[metric] += not tied_with_best(values, replicates, **options)[~np.isnan(values)].all()
            for metric, count in counts.items():
                title = (
                    f"Level, {system_count} equal systems: {metric}, {scenario}, {group_count} groups of {group_size}"
                )
                target = 5 + compute_simulation_margin(trial_count)
                yield Measurement(title, 100 * count / trial_count, "%", at_most=target, note=f"{trial_count} trials")


def measure_power(scenarios=SCENARIOS, settings=POWER_SETTINGS):
    """Yield the power of the paired test, as a percentage of that of a permutation test on the reference metrics."""
    for scenario in scenarios:
        for group_count, group_size, trial_count, error_scale in settings:
            rng, outcomes = np.random.default_rng(2), defaultdict(list)
            batches = _generate_batches(scenario, group_count, group_size, trial_count, [1, error_scale])
            for truth, predictions, runs in batches:
                trials = zip(*(np.split(array, BATCH_SIZE) for array in (truth, *predictions)), strict=True)
                p_values = [_compute_permutation_p_values(scenario, rng, group_size, *trial) for trial in trials]
                for metric in scenario.references:
                    outcomes[metric] += [
                        (_is_significant(*trial, group_count), reference[metric] <= SIGNIFICANCE_LEVEL)
                        for trial, reference in zip(_split_trials(runs, metric), p_values, strict=True)
                    ]
            for metric, rejections in outcomes.items():
                power, reference_power = np.mean(rejections, axis=0)
                title = f"Power / permutation test's: {metric}, {scenario}, {group_count} groups of {group_size}"
                note = f"{power:.1%} / {reference_power:.1%}; {trial_count} trials"
                yield Measurement(title, 100 * power / reference_power, "%", at_least=85, note=note)


def _generate_batches(scenario, group_count, group_size, trial_count, error_scales):
    """Yield the truth, each system's predictions and each system's results, for BATCH_SIZE trials at a time."""
    rng = np.random.default_rng(3)
    trial, group = np.divmod(np.arange(BATCH_SIZE * group_count).repeat(group_size), group_count)
    names = tuple(map(str, range(BATCH_SIZE)))
    for batch in range(trial_count // BATCH_SIZE):
        resampling = Resampling.draw(group, b"%d" % batch)
        slicing = Slicing.build(names, trial, label=group * 0, class_count=1, group=group, resampling=resampling)
        truth, predictions = draw_runs(scenario, rng, BATCH_SIZE * group_count, group_size, error_scales)
        yield truth, predictions, [scenario.compute_metrics(slicing, truth, predicted) for predicted in predictions]


def _split_trials(runs, metric):
    """Return each trial's values and replicates of `metric`, with a row for each of `runs`."""
    values = np.stack([run[metric].estimate.value for run in runs], axis=1)
    return zip(values, np.stack([run[metric].replicates for run in runs], axis=1), strict=True)


def _is_significant(values, replicates, group_count):
    return (paired(*values, *replicates, groups=group_count).p_value or 1) <= SIGNIFICANCE_LEVEL


def _compute_permutation_p_values(scenario, rng, group_size, truth, a, b):
    """Return each metric's p-value from swapping groups between the predictions `a` and `b`."""
    swaps = (rng.random((1 + PERMUTATION_COUNT, len(a) // group_size)) < 0.5).repeat(group_size, axis=1)
    swaps[0] = False
    swaps = swaps.reshape(*swaps.shape, *[1] * (a.ndim - 1))
    permuted = np.where([swaps, ~swaps], b, a)
    p_values = {}
    for metric, reference in scenario.references.items():
        differences = np.abs(np.subtract(*reference(truth, permuted)))
        p_values[metric] = np.mean(~(differences < differences[0] - 1e-12))
    return p_values
