"""The finite grids to which scores are rounded below the open disclosure level, and the size of each.

A `round_*` function and its `count_*` function must change together: the leak budget relies on the counts.
"""

import math
from dataclasses import dataclass
from functools import cached_property

from blindrun.core.schemas.results import Estimate
from blindrun_tasks.data.score_json import EstimateJson
from blindrun_tasks.spec import TaskSpec, TrackSpec

ITEMS_FOR_THREE_DECIMALS = 5000
EXACT_DECIMALS = 4
LIVE_MARGINS = (0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.25, 0.5, 1.0)
P_VALUE_STEPS = 1000
P_VALUE_BANDS = (0.001, 0.01, 0.05, 1.0)
MAX_EXPONENT = 9
# A margin in [0, 1] has two significant digits and four decimals: 0, 0.0001 to 0.0099, 0.010 to 0.099, 0.10 to 1.
MARGIN_COUNT = 1 + 99 + 90 + 91
# The number of live estimates of one run at which the default budget of a task with one track reaches 100 bytes.
MAX_LIVE_ESTIMATES = 23_000
# From a magnitude of 1, an evaluator's 79.13 carries as much information as 0.7913, so significant digits count.
_SIGNIFICANT_DIGITS = {2: 2, 3: 3, EXACT_DECIMALS: 6}
_BOUND_DECIMALS = 5  # every value and margin of a grid is a multiple of 1e-5
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Grid:
    """The values and intervals that can be shown of a metric whose values lie between `low` and `high`.

    A margin is a multiple of the displayed value's scale, so the number of margins is the same at every magnitude. An
    interval that exceeds the largest margin is omitted, never narrowed.
    """

    low: float = -math.inf
    high: float = math.inf
    has_intervals: bool = True

    @cached_property
    def max_live_decimals(self) -> int:
        return 3 if self.count_live_estimates(3) <= MAX_LIVE_ESTIMATES else 2

    def round_value(self, value: float, decimals: int) -> float:
        """Round `value` to `decimals` below a magnitude of 1, and otherwise to significant digits, clamped to ±1e9."""
        value = min(max(value, self.low), self.high)
        if -1 < value < 1:
            # Rounding to an integer is faster than round(value, decimals), and never returns -0.0, which leaks a sign.
            steps: int = 10**decimals
            return round(value * steps) / steps
        clamped = math.copysign(min(abs(value), 10**MAX_EXPONENT), value)
        return float(f"{clamped:.{_SIGNIFICANT_DIGITS[decimals]}g}")

    def count_values(self, decimals: int) -> int:
        """Return the number of results of `round_value` for `decimals`."""
        first, last = (_get_index(self.round_value(end, decimals), decimals) for end in (self.low, self.high))
        return last - first + 1

    def get_live_decimals(self, item_count: int) -> int:
        """Return the decimals of a live score, such that one step spans several of the `item_count` items."""
        return self.max_live_decimals if item_count >= ITEMS_FOR_THREE_DECIMALS else 2

    def round_live_estimate(self, stored: EstimateJson, decimals: int) -> Estimate:
        """Return the rounded value, with an interval that extends one of LIVE_MARGINS, scaled, to each side."""
        if stored["value"] is None:
            return Estimate()
        value, low, high = self.round_value(stored["value"], decimals), stored["low"], stored["high"]
        if not self.has_intervals or low is None or high is None:
            return Estimate(value)
        scale = get_scale(value)
        low, high = self.round_value(low, decimals), self.round_value(high, decimals)
        # A bound may be off by half a step at this scale, but a step above the next power of ten is ten times as long.
        half_step = scale / 10**decimals / 2
        if low <= -1:
            low = min(low, max(low - _get_rounding_error(low, decimals) + half_step, self.low))
        if high >= 1:
            high = max(high, min(high + _get_rounding_error(high, decimals) - half_step, self.high))
        distance = max(value - low, high - value) / scale
        margin = next((margin * scale for margin in LIVE_MARGINS if distance <= margin + _TOLERANCE), None)
        return self._build_estimate(value, margin, margin)

    def count_live_estimates(self, decimals: int) -> int:
        """Return the number of results of `round_live_estimate` that have a value."""
        return self.count_values(decimals) * (1 + len(LIVE_MARGINS) * self.has_intervals)

    def round_published_estimate(self, stored: EstimateJson, *, with_interval: bool = True) -> Estimate:
        """Return the value to EXACT_DECIMALS, with an interval whose two margins are rounded outward."""
        if stored["value"] is None:
            return Estimate()
        value, low, high = self.round_value(stored["value"], EXACT_DECIMALS), stored["low"], stored["high"]
        if not (with_interval and self.has_intervals) or low is None or high is None:
            return Estimate(value)
        return self._build_estimate(
            value, self.round_margin(value - low, value), self.round_margin(high - value, value)
        )

    def count_published_intervals(self) -> int:
        """Return the number of intervals that `round_published_estimate` can give one value, including none."""
        return 1 + MARGIN_COUNT**2 * self.has_intervals

    def round_margin(self, margin: float, value: float) -> float | None:
        """Round `margin` up to one of MARGIN_COUNT fractions of the scale of the displayed `value`, or to None."""
        scale = get_scale(value)
        if margin > scale and self._can_exceed_margins:
            return None
        steps = math.ceil(min(max(margin / scale, 0), 1) * 10_000 - _TOLERANCE)
        unit = 1 if steps < 100 else 10 if steps < 1000 else 100
        return math.ceil(steps / unit) * unit * scale / 10_000

    def count_margins(self) -> int:
        """Return the number of results of `round_margin` for one value."""
        return MARGIN_COUNT + self._can_exceed_margins

    @property
    def _can_exceed_margins(self) -> bool:
        return self.high - self.low > 1

    def _build_estimate(self, value: float, lower_margin: float | None, upper_margin: float | None) -> Estimate:
        if lower_margin is None or upper_margin is None:
            return Estimate(value)
        low, high = min(max(self.low, value - lower_margin), value), max(min(self.high, value + upper_margin), value)
        return Estimate(value, round(low, _BOUND_DECIMALS) + 0.0, round(high, _BOUND_DECIMALS) + 0.0)


def get_grid(spec: TaskSpec, track: TrackSpec, metric: str) -> Grid:
    """Return the grid of `metric`, which is a metric of `track` or of its subgroups."""
    subgroup_metrics = {declaration.name: declaration for declaration in track.kind_declaration.subgroup_metrics}
    declaration = subgroup_metrics.get(metric) or track.get_metric(metric)
    return Grid(*declaration.value_range, has_intervals=spec.has_statistics)


def get_scale(value: float) -> int:
    """Return the smallest power of ten that is at least 1 and at least the magnitude of `value`."""
    return 1 if -1 <= value <= 1 else int(10 ** math.ceil(math.log10(abs(value))))


def round_p_value(p_value: float) -> float:
    """Round `p_value` up to three decimals, which preserves the result of a comparison with 0.05."""
    return max(1, math.ceil(p_value * P_VALUE_STEPS - _TOLERANCE)) / P_VALUE_STEPS


def get_p_value_band(p_value: float) -> float:
    """Return the smallest of P_VALUE_BANDS that is at least `p_value`."""
    return next(band for band in P_VALUE_BANDS if p_value <= band)


def _get_rounding_error(value: float, decimals: int) -> float:
    """Return how much larger in magnitude a number can be that `Grid.round_value` rounds to `value`, from 1 up."""
    if abs(value) >= 10**MAX_EXPONENT:
        return math.inf
    return 10.0 ** (math.floor(math.log10(abs(value))) + 1 - _SIGNIFICANT_DIGITS[decimals]) / 2


def _get_index(value: float, decimals: int) -> int:
    """Return the signed number of steps from 0 to `value`, which is a result of `Grid.round_value`."""
    steps: int = 10**decimals
    if -1 < value < 1:
        return round(value * steps)
    digit_count = _SIGNIFICANT_DIGITS[decimals]
    mantissa, exponent = f"{abs(value):.{digit_count - 1}e}".split("e")
    first_mantissa: int = 10 ** (digit_count - 1)
    index = steps + int(exponent) * 9 * first_mantissa + int(mantissa.replace(".", "")) - first_mantissa
    return index if value > 0 else -index
