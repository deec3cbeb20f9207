"""The geometric grid of times at which a team can observe the progress of a hidden run."""

import math
from datetime import datetime, timedelta

FIRST_GRID_TIME_S = 0.5
GRID_RATIO = 1.05
# An image controls its own runtime and, through its output, that of up to four attempts of an evaluator.
TIME_LIMITS_PER_ATTEMPT = 5
# Covers the upload, the scoring and the removal of the container, whose durations the output also controls.
MAX_OVERHEAD_S = 24 * 3600
# The release of the worker's slot, and the run's next change of status.
EVENTS_PER_ATTEMPT = 2


def get_next_grid_time(started_at: datetime, now: datetime) -> datetime:
    """Return the first time after `now` on the grid of the attempt that started at `started_at`."""
    grid_index = _get_grid_index((now - started_at).total_seconds())
    return started_at + timedelta(seconds=FIRST_GRID_TIME_S * GRID_RATIO**grid_index)


def count_observable_times(limit_s: float) -> int:
    """Return how many timings a team can distinguish for one hidden container whose time limit is `limit_s`.

    A timing is a grid time for each of the attempt's events. A delay that the image does not control moves the
    events to where the grid is coarser, so it adds none.
    """
    grid_time_count = _get_grid_index(TIME_LIMITS_PER_ATTEMPT * limit_s + MAX_OVERHEAD_S) + 2
    return int(grid_time_count**EVENTS_PER_ATTEMPT)


def _get_grid_index(elapsed_s: float) -> int:
    if elapsed_s < FIRST_GRID_TIME_S:
        return 0
    return math.floor(math.log(elapsed_s / FIRST_GRID_TIME_S, GRID_RATIO)) + 1
