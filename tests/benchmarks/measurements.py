"""A benchmark's measurement, and timers."""

import statistics
import time
from dataclasses import dataclass


@dataclass
class Measurement:
    """A measured value with an optional target. A missed target is printed, and does not fail the benchmark."""

    name: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    note: str = ""

    def __str__(self):
        target = ""
        if self.at_most is not None:
            target = f"target <= {self.at_most:g}: {'met' if self.value <= self.at_most else 'MISSED'}"
        if self.at_least is not None:
            target = f"target >= {self.at_least:g}: {'met' if self.value >= self.at_least else 'MISSED'}"
        return f"{self.name:<62} {self.value:>8.2f} {self.unit:<3} {target:<24} {self.note}".rstrip()


def compute_simulation_margin(trial_count):
    """Return two standard errors of a rate of 5% or 95% in `trial_count` trials, in percentage points."""
    return round(200 * (0.05 * 0.95 / trial_count) ** 0.5, 1)


def measure_seconds(function, clock=time.perf_counter):
    start = clock()
    function()
    return clock() - start


def measure_median_seconds(function, repeat_count=5):
    return statistics.median(measure_seconds(function) for _ in range(repeat_count))
