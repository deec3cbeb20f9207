import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint

from blindrun_tasks.statistics.intervals import estimate_proportion
from blindrun_tasks.statistics.resampling import MAX_BUCKETS, Resampling
from tests.support.simulation import SimulatedTestSet


@given(st.lists(st.booleans(), min_size=1, max_size=60))
def test_independent_items_get_wilson_interval(outcomes):
    _, low, high = estimate_proportion(np.array([outcomes], float), np.ones((1, len(outcomes))))
    expected_low, expected_high = proportion_confint(sum(outcomes), len(outcomes), method="wilson")
    assert low[0] == pytest.approx(expected_low, abs=1e-9)
    assert high[0] == pytest.approx(expected_high, abs=1e-9)


def test_many_groups_are_pooled_evenly_and_never_split():
    resampling = Resampling.draw(np.repeat(np.arange(3 * MAX_BUCKETS), 2), b"seed")
    assert set(np.bincount(resampling.bucket)) == {6}
    assert np.array_equal(resampling.bucket[::2], resampling.bucket[1::2])
    assert resampling.weights.min() > 0


@pytest.mark.parametrize(("group_count", "group_size"), [(30, 1), (30, 6), (300, 6)])
def test_intervals_cover_about_95_percent(group_count, group_size):
    coverage = SimulatedTestSet(group_count, group_size).measure_coverage(400)
    assert coverage == pytest.approx(
        dict.fromkeys(SimulatedTestSet(group_count, group_size).compute_true_values(), 0.95), abs=0.04
    )


@pytest.mark.parametrize(
    "test_set",
    [
        SimulatedTestSet(300, 1, (0,) * 5),
        SimulatedTestSet(300, 2, (1.2, 0.8, -1), 0.25),
        SimulatedTestSet(200, 1, (0,) * 10, 0.02),
    ],
)
def test_bias_metric_intervals_cover_about_95_percent(test_set):
    coverage = test_set.measure_coverage(250)
    assert coverage["parity_gap"] == pytest.approx(0.955, abs=0.04)
    assert min(coverage["bias_auc"], coverage["bias_parity"], coverage["subgroup_auc"], coverage["bpsn_auc"]) >= 0.915
