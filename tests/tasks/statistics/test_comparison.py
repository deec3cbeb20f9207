import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from statsmodels.stats.contingency_tables import mcnemar

from blindrun_tasks.statistics.comparison import compute_sign_test, paired, tied_with_best
from blindrun_tasks.statistics.jackknife import draw_multipliers, estimate_jackknife
from tests.support.simulation import SimulatedTestSet, System, compare_runs, find_ties

BIAS_METRIC_NAMES = ["bias_auc", "bias_parity"]
NOISE = np.random.default_rng(0).normal(scale=0.01, size=(66, 1000))


@given(st.integers(0, 40) | st.integers(5000, 5200), st.integers(0, 40) | st.integers(5000, 5200))
def test_mcnemars_test_matches_statsmodels(wins, losses):
    assert compute_sign_test(wins, losses) == pytest.approx(
        mcnemar([[1, wins], [losses, 1]]).pvalue, rel=1e-6, abs=1e-300
    )


@given(st.floats(-0.06, 0.06))
def test_paired_interval_p_value_and_tie_mask_agree(gap):
    value, low, high, p_value = paired(0.5 + gap, 0.5, *NOISE[:2])
    assert value == pytest.approx(gap, rel=0.08, abs=1e-12)
    assert high - low == pytest.approx(2 * 1.96 * 0.01 * 2**0.5, rel=0.08)
    tied = tied_with_best(np.array([0.5 + gap, 0.5]), NOISE[:2], higher_is_better=True)
    assert (low <= 0 <= high) == (p_value > 0.05) == tied.all()


def test_only_equal_values_are_tied_at_zero_variance():
    assert paired(0.7, 0.7, NOISE[0], NOISE[0]) == (0, 0, 0, 1)
    assert paired(1, 0, np.ones(1000), np.zeros(1000)).p_value < 0.001
    assert tied_with_best([0.7, 0.7, 0.69], NOISE[[0, 0, 0]], higher_is_better=True).tolist() == [True, True, False]


def test_non_finite_replicates_show_no_difference():
    replicates = NOISE[:4].copy()
    replicates[1], replicates[2, :10] = np.nan, np.inf
    assert paired(0.9, 0.1, *replicates[:2])[1:] == (None, None, None)
    assert paired(None, 0.1, *replicates[:2]).value is None
    tied = tied_with_best([0.9, 0.2, 0.1, np.nan], replicates, higher_is_better=True)
    assert tied.tolist() == [True, True, False, False]
    tied = tied_with_best([0.9, 0.1, 0.2, np.nan], replicates, higher_is_better=True)
    assert tied.tolist() == [True, True, False, False]


def test_jackknife_of_run_with_one_outlier_does_not_tie_the_runs_above_it():
    errors, multipliers = np.abs(np.random.default_rng(0).normal(size=300)), draw_multipliers(30, b"seed")
    runs = np.array([errors, 2 * errors, 3 * errors, np.append(errors[1:], 1e6)])
    subset_values = (runs.sum(axis=1, keepdims=True) - runs.reshape(4, 30, 10).sum(axis=2)) / 290
    replicates = np.stack([estimate_jackknife(0, values, multipliers)[1] for values in subset_values])
    tied = tied_with_best(runs.mean(axis=1), replicates, higher_is_better=False, groups=300, is_jackknife=True)
    assert tied.tolist() == [True, False, False, True]


@pytest.mark.parametrize(("system_count", "trial_count"), [(2, 400), (20, 80), (66, 30)])
def test_equal_systems_rarely_differ(system_count, trial_count):
    rates = SimulatedTestSet(400).measure_rejection_rate(trial_count, [System()] * system_count, ["macro_f1"])
    assert 0 < rates["macro_f1"] < 0.05 + 3 * 0.22 / trial_count**0.5


def test_equal_systems_rarely_differ_on_small_split():
    assert SimulatedTestSet(30, 6).measure_rejection_rate(100, [System()] * 20, ["macro_f1"])["macro_f1"] <= 0.06


def test_equal_systems_rarely_differ_on_small_subgroups():
    test_set = SimulatedTestSet(150, 1, (0.5, 0.2, 0, 0, -0.2), 0.03)
    rates = test_set.measure_rejection_rate(250, [System()] * 2, BIAS_METRIC_NAMES)
    for metric in BIAS_METRIC_NAMES:
        assert 0.01 < rates[metric] < 0.08


@pytest.mark.parametrize(
    ("metric", "systems"),
    [
        ("bias_auc", [System(subgroup_margins=tuple(np.roll([0] + [0.8] * 9, shift))) for shift in (0, 1)]),
        ("bias_parity", [System(score_offsets=(offset, -offset) * 5) for offset in (1, -1)]),
    ],
)
def test_systems_with_equal_value_and_different_bias_rarely_differ(metric, systems):
    """The permutation test alone rejects too many of these pairs, which are not exchangeable."""
    test_set = SimulatedTestSet(800, 1, (0,) * 10, 0.09)
    assert test_set.measure_rejection_rate(100, systems, [metric])[metric] < 0.05 + 3 * 0.22 / 100**0.5


@pytest.mark.parametrize(
    ("test_set", "other_system", "metrics"),
    [
        (SimulatedTestSet(150), System(0.5), ["macro_f1", "accuracy", "roc_auc", "mean_accuracy"]),
        (SimulatedTestSet(150, 1, (0,) * 5, 0.06), System(0.4, (1.2, -1.2, 1.2, -1.2, 1.2)), BIAS_METRIC_NAMES),
    ],
)
def test_power_is_close_to_that_of_permutation_test(test_set, other_system, metrics):
    powers = test_set.measure_power(80, other_system, metrics)
    for metric in metrics:
        power, reference_power = powers[metric]
        assert 0.3 < 0.85 * reference_power <= power


@settings(max_examples=25)
@given(
    seed=st.integers(0, 10_000),
    margins=st.lists(st.floats(0.2, 1.2), min_size=2, max_size=9),
    metric=st.sampled_from([*BIAS_METRIC_NAMES, "roc_auc"]),
    subgroup_fraction=st.sampled_from([0.04, 0.3]),
)
def test_ties_are_prefix_of_ranking_and_agree_with_paired_test(seed, margins, metric, subgroup_fraction):
    systems = [System(margin, (3 * (1.2 - margin), 0, 0)) for margin in margins]
    [(sample, runs)] = SimulatedTestSet(200, 1, (0,) * 3, subgroup_fraction).generate_trials(1, systems, seed)
    assume(np.isfinite(runs[0].get_value(metric)))
    runs.sort(key=lambda run: run.get_value(metric), reverse=metric != "bias_parity")
    tied = find_ties(sample, runs, metric).tolist()
    assert tied[0]
    assert tied == sorted(tied, reverse=True)
    for run, is_tied in zip(runs[1:], tied[1:], strict=True):
        _, low, high, p_value = compare_runs(sample, runs[0], run, metric)
        assert (low <= 0 <= high) == (p_value > 0.05) == find_ties(sample, [runs[0], run], metric).all()
        assert is_tied or p_value <= 0.05


def test_run_ranked_above_tied_run_is_tied():
    replicates = np.stack([NOISE[0], NOISE[0] + NOISE[1] / 100, NOISE[2] * 5, NOISE[3]])
    assert paired(0.8, 0.79, *replicates[:2]).p_value < 0.001
    tied = tied_with_best([0.8, 0.79, 0.78, 0.5], replicates, higher_is_better=True)
    assert tied.tolist() == [True, True, True, False]


def test_tied_with_best_respects_lower_is_better():
    values = np.array([0.1, 0.5, 0.505, 0.9])
    assert tied_with_best(values, NOISE[:4], higher_is_better=False).tolist() == [True, False, False, False]
