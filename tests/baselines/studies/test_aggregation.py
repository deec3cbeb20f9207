import numpy as np
import pytest

from blindrun_baselines.studies import aggregation
from blindrun_baselines.studies.aggregation import Measure
from blindrun_tasks.data.results import Interval


def create_measure(value, seed, test_set="one"):
    replicates = np.random.default_rng(seed).normal(value, 0.05, 1000)
    return Measure(Interval(value, value - 0.1, value + 0.1), replicates, 500, test_set)


def test_mean_narrows_only_for_independent_errors_on_one_test_set():
    assert aggregation.compute_mean([create_measure(0.5, 0)] * 4) == pytest.approx((0.5, 0.4, 0.6))
    assert aggregation.compute_mean([create_measure(0.5, seed) for seed in range(4)]) == pytest.approx(
        (0.5, 0.45, 0.55), abs=0.004
    )
    assert aggregation.compute_mean([create_measure(0.5, seed, str(seed)) for seed in range(4)]) == pytest.approx(
        (0.5, 0.4, 0.6)
    )


def test_difference_is_paired_within_each_test_set():
    measures, references = (
        [create_measure(0.6, 0, "a"), create_measure(0.8, 1, "b")],
        [create_measure(0.5, 1, "b"), create_measure(0.5, 0, "a")],
    )
    assert aggregation.compute_difference(measures, references) == pytest.approx((0.2, 0.2, 0.2))


def test_missing_interval_or_value_propagates_to_mean():
    small, undefined = (create_measure(0.5, 0)._replace(interval=Interval(value, None, None)) for value in (0.7, None))
    assert aggregation.compute_mean([create_measure(0.5, 0), small]) == (pytest.approx(0.6), None, None)
    assert aggregation.compute_difference([small], [create_measure(0.5, 1)]) == (pytest.approx(0.2), None, None)
    assert aggregation.compute_mean([create_measure(0.5, 0), undefined]) == (None, None, None)
