"""The rounding functions return no more distinct values than the leak budget counts."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun.access import precision
from blindrun.access.precision import Grid

deterministic = settings(derandomize=True, deadline=None, database=None)
UNIT_GRID = Grid(0, 1)
GRIDS = [UNIT_GRID, Grid(-1, 1), Grid(0, 2), Grid(0, math.inf), Grid(-math.inf, 0), Grid(1, 5), Grid(0, 100), Grid()]


@st.composite
def estimates(draw):
    """Draw a grid, and an estimate of any magnitude within its range."""
    grid, limit = draw(st.sampled_from(GRIDS)), 10 ** draw(st.integers(1, 9))
    numbers = draw(st.lists(st.floats(max(grid.low, -limit), min(grid.high, limit)), min_size=3, max_size=3))
    return grid, dict(zip(("low", "value", "high"), sorted(numbers), strict=True))


@pytest.mark.parametrize("decimals", [2, 3, 4])
@pytest.mark.parametrize("grid", [UNIT_GRID, Grid(-1, 1), Grid(0, math.log(2))])
def test_count_of_fixed_point_values_is_exact(grid, decimals):
    step_count = 2 * 10**decimals
    values = {repr(grid.round_value(step / step_count, decimals)) for step in range(-step_count - 9, step_count + 9)}
    assert len(values) == grid.count_values(decimals)


@pytest.mark.parametrize("grid", GRIDS)
def test_count_of_values_of_any_magnitude_is_exact(grid):
    magnitudes = [step / 300 * 10**exponent for exponent in range(13) for step in range(301)] + [1e308, 1e-308]
    values = {repr(grid.round_value(sign * magnitude, 2)) for magnitude in magnitudes for sign in (1, -1)}
    assert len(values) == grid.count_values(2)


@pytest.mark.parametrize(("grid", "value"), [(UNIT_GRID, 1.0), (Grid(-1, 1), -0.5), (Grid(), -79.13), (Grid(), 1e9)])
def test_count_of_margins_is_exact(grid, value):
    margins = (step / 12_000 * precision.get_scale(value) for step in range(-9, 13_000))
    assert len({grid.round_margin(margin, value) for margin in margins}) == grid.count_margins()


@pytest.mark.parametrize("value", [-0.5, 1.5, -79, 3.2e8])
def test_count_of_live_intervals_is_exact(value):
    grid, scale = Grid(), precision.get_scale(value)
    margins = [step / 100 * scale for step in range(200)]
    disclosed = {
        repr(grid.round_live_estimate({"value": value, "low": value - margin, "high": value + margin / 2}, 2))
        for margin in margins
    }
    assert len(disclosed) * grid.count_values(2) == grid.count_live_estimates(2)


@deterministic
@given(estimates())
def test_published_interval_contains_the_exact_interval_or_is_omitted(case):
    grid, estimate = case
    disclosed = grid.round_published_estimate(estimate)
    scale = precision.get_scale(disclosed.value)
    assert disclosed.value == pytest.approx(estimate["value"], abs=5.1e-5, rel=5.1e-6)
    if disclosed.low is None:
        assert max(disclosed.value - estimate["low"], estimate["high"] - disclosed.value) > scale
    else:
        assert grid.low <= disclosed.low <= estimate["low"] + 1e-9 * scale
        assert estimate["high"] - 1e-9 * scale <= disclosed.high <= grid.high


@deterministic
@given(estimates(), st.sampled_from([2, 3]))
def test_live_estimate_depends_only_on_the_rounded_estimate(case, decimals):
    """Release 0.1.0 showed the rounded estimate, so an upgrade shows nothing new."""
    grid, estimate = case
    rounded = {key: grid.round_value(number, decimals) for key, number in estimate.items()}
    disclosed = grid.round_live_estimate(estimate, decimals)
    assert disclosed == grid.round_live_estimate(rounded, decimals)
    if disclosed.low is None:
        distance = max(disclosed.value - rounded["low"], rounded["high"] - disclosed.value)
        is_clamped = 1e9 in map(abs, rounded.values())
        assert is_clamped or distance > 0.95 * precision.get_scale(disclosed.value)
    else:
        assert grid.low <= disclosed.low <= rounded["low"] <= rounded["high"] <= disclosed.high <= grid.high


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("numbers", [(1.03, 1.04, 1.045), (0.98, 0.99, 1.04), (103, 104, 104.5), (0.9, 0.95, 1.249)])
def test_live_interval_covers_a_bound_above_a_power_of_ten(numbers, sign):
    estimate = dict(zip(("low", "value", "high"), sorted(sign * number for number in numbers), strict=True))
    disclosed = Grid().round_live_estimate(estimate, 2)
    assert disclosed.low <= estimate["low"] < estimate["high"] <= disclosed.high


def test_clamped_live_value_has_no_interval():
    assert Grid().round_live_estimate({"value": 1e12, "low": 1e11, "high": 1e13}, 2).low is None


@deterministic
@given(estimates())
def test_grid_without_intervals_shows_none(case):
    grid, estimate = Grid(has_intervals=False), case[1]
    assert grid.round_live_estimate(estimate, 2).low is grid.round_published_estimate(estimate).low is None


def test_clipped_auc_intervals_pay_for_the_sign_of_the_parity_gap():
    """The budget of a slice counts four estimates on the unit grid, and `parity_gap` has twice as many values."""
    margins = {UNIT_GRID.round_margin(step / 10_000, 0) for step in range(10_001)}
    # For each value, at most this many lower bounds are distinct. Its upper bounds are those of 1 - value.
    bound_counts = [1 + sum(margin < (step + 1) / 100 for margin in margins) for step in range(100)]
    mean_count = sum(low * high + 1 for low, high in zip(bound_counts, reversed(bound_counts), strict=True)) / 100
    assert 2 * (mean_count / UNIT_GRID.count_published_intervals()) ** 3 < 1


@deterministic
@given(st.integers(1, 10_000))
def test_rounded_p_value_keeps_its_verdict(numerator):
    p_value = numerator / 10_000
    for disclosed in (precision.round_p_value(p_value), precision.get_p_value_band(p_value)):
        assert disclosed >= p_value
        assert (disclosed <= 0.05) == (p_value <= 0.05)
