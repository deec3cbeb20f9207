"""An upper bound on the information about a hidden split that one team's runs can send out in one phase."""

import math
import sys
from dataclasses import dataclass

from blindrun.access.precision import Grid, get_grid
from blindrun.access.publication import (
    ALLOWANCE_BITS,
    MISSING_STATES,
    MetricDetail,
    PairDetail,
    PublicationPlan,
    count_interval_bits,
    count_plan_bits,
    count_value_bits,
)
from blindrun.access.timing_grid import count_observable_times
from blindrun.models import FailureCause, Phase, Team
from blindrun.services.runs.resources import describe_classes
from blindrun.services.teams.quota import get_container_cap, get_scored_run_cap
from blindrun_tasks.spec import TaskSpec

# Every cause of failure, and "finished". A build ends before the smoke run, so no hidden run fails with it.
STATUS_COUNT = len(set(FailureCause) - {FailureCause.BUILD_FAILED}) + 1


@dataclass(frozen=True)
class Channel:
    title: str
    unit: str  # what `use_count` counts, in the singular
    use_count: int
    bits_per_use: float

    @property
    def bits(self) -> float:
        return self.use_count * self.bits_per_use

    @property
    def byte_count(self) -> float:
        return self.bits / 8


@dataclass(frozen=True)
class LeakBudget:
    channels: dict[str, Channel]

    @property
    def byte_count(self) -> int:
        return math.ceil(sum(channel.byte_count for channel in self.channels.values()))


def compute_leak_budget(phase: Phase, team: Team | None = None) -> LeakBudget | None:
    """Return the budget of `phase`, with the extra runs of `team` if given, or None if its split is open.

    Publication is included before it happens. Until then the result depends on no run, so it is no channel itself.
    """
    if not phase.split.has_hidden_labels:
        return None
    spec, container_count = phase.task.spec, get_container_cap(phase, team)
    # On each track. The bits of a use are summed over the tracks, so this also covers a quota for each track.
    scored_run_count = get_scored_run_cap(phase, team)
    time_limit_s = max(
        [spec.limits.time_s, *(resource_class["time_s"] for resource_class in describe_classes(phase.task))]
    )
    timing_bits = math.log2(count_observable_times(time_limit_s))
    channels = {
        "status": Channel("Status", "hidden container", container_count, math.log2(STATUS_COUNT)),
        "timing": Channel("Observable timing", "hidden container", container_count, timing_bits),
    }
    if phase.released:
        channels["live"] = Channel("Live scores", "finished run", scored_run_count, _count_live_bits(spec))
    publication_bits = _count_publication_bits(phase, scored_run_count)
    channels["publication"] = Channel("Publication", "final run", phase.final_runs, publication_bits)
    if slice_count := phase.publication.get("slice_count"):
        channels["slices"] = Channel(
            "Published slices", "slice", phase.final_runs * slice_count, _count_slice_bits(spec)
        )
    return LeakBudget(channels)


def _count_live_bits(spec: TaskSpec) -> float:
    """Return the bits of one run on all tracks. Ranks and tie marks are functions of these values."""
    grids = [get_grid(spec, track, track.metrics[0]) for track in spec.tracks]
    return sum(math.log2(grid.count_live_estimates(grid.max_live_decimals) + MISSING_STATES) for grid in grids)


def _count_publication_bits(phase: Phase, run_count: int) -> float:
    """Return the allowance, or more if even the least detailed plan exceeds it, as it does with many tracks."""
    row_count = max(phase.task.teams.count() * phase.final_runs, phase.publication.get("row_count", 0))
    minimal_plan = PublicationPlan(MetricDetail.RANKING_ONLY, PairDetail.VERDICT, row_count, tested_row_count=0)
    spec = phase.task.spec
    # The plan is chosen for the phase's quota, so a team's extra runs add to the choice of its final run.
    extra_bits = len(spec.tracks) * math.log2((run_count + 1) / (phase.quota + 1))
    return max(ALLOWANCE_BITS, count_plan_bits(spec, minimal_plan, phase.quota, sys.maxsize)) + extra_bits


def _count_slice_bits(spec: TaskSpec) -> float:
    """Return the bits of one published slice, on the track where it has most."""

    def count_estimate_bits(grid: Grid) -> float:
        return count_value_bits(grid) + count_interval_bits(grid)

    metric_choice_bits = math.log2(max(len(track.metrics) for track in spec.tracks))
    metric_bits = max(
        count_estimate_bits(get_grid(spec, track, name)) for track in spec.tracks for name in track.metrics
    )
    # The sign of `parity_gap` is one more bit. The three AUCs save more, since their intervals are clipped to [0, 1].
    subgroup_bits = len(spec.kind_declaration.subgroup_metrics) * count_estimate_bits(Grid(0, 1))
    return metric_choice_bits + metric_bits + subgroup_bits
