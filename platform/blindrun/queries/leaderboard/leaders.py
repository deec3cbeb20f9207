"""First place on the public leaderboards of many tasks, in a constant number of queries."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from django.contrib.auth.models import AnonymousUser
from django.db.models import Max, Min, Q

from blindrun.access.precision import MAX_EXPONENT
from blindrun.access.visibility import Disclosure, ScoreFilter, get_name_filter, get_phase_disclosure
from blindrun.models import LeaderboardEntry, Phase, Task, Track

# Upper bounds on the step of a live score: 0.01 below a magnitude of 1, and a tenth of the value from there.
_ABSOLUTE_STEP, _RELATIVE_STEP = 0.011, 0.11


@dataclass(frozen=True)
class Leader:
    """The first row of a public leaderboard. `tied_count` other teams share its rank."""

    phase: Phase
    track: Track
    team: str
    is_baseline: bool
    precomputed: bool
    value: float | None
    decimals: int
    tied_count: int


class _Entry(NamedTuple):
    value: float
    item_count: int
    team_id: int
    team: str
    is_baseline: bool
    edition: str
    precomputed_id: int | None


_ENTRY_FIELDS = (
    "value",
    "item_count",
    "team",
    "team__name",
    "team__is_baseline",
    "team__edition",
    "submission__precomputed",
)


def load_public_leaders(
    tasks: Sequence[Task], select_phase: Callable[[list[Phase]], Phase | None]
) -> dict[int, Leader]:
    """Return the leader of the first track of each of `tasks` that shows one to the public, by task ID.

    `select_phase` chooses among a task's phases that have one. The caller prefetches the tracks, and the phases with
    their splits.
    """
    phases = [phase for task in tasks for phase in task.phases.all() if task.published and phase.shows_scores]
    tracks = {phase.task_id: phase.task.tracks.all()[0] for phase in phases}
    entries = LeaderboardEntry.objects.filter(late=False, value__isnull=False)
    ranges = entries.filter(phase__in=phases, track__in=tracks.values()).values_list("phase")
    value_ranges = {phase_id: ends for phase_id, *ends in ranges.annotate(Min("value"), Max("value"))}
    filters, is_candidate = {}, Q(pk__in=[])
    for task in tasks:
        if phase := select_phase([phase for phase in task.phases.all() if phase.pk in value_ranges]):
            filters[phase.pk] = ScoreFilter(phase, tracks[task.pk], get_phase_disclosure(phase))
            is_candidate |= _match_candidates(filters[phase.pk], *value_ranges[phase.pk])
    candidates = defaultdict(list)
    for phase_id, *fields in entries.filter(is_candidate).order_by("submission").values_list("phase", *_ENTRY_FIELDS):
        candidates[phase_id].append(_Entry(*fields))
    return {
        filters[phase_id].phase.task_id: _select_leader(filters[phase_id], phase_entries)
        for phase_id, phase_entries in candidates.items()
    }


def _match_candidates(score_filter: ScoreFilter, lowest: float, highest: float) -> Q:
    """Return a condition that every entry with the first rank meets. Live ranks follow the rounded values."""
    phase, track = score_filter.phase, score_filter.track
    best, step = highest if track.higher_is_better else -lowest, 0.0
    if score_filter.disclosure is Disclosure.LIVE:
        if best <= -(10**MAX_EXPONENT) * (1 - _RELATIVE_STEP):  # every worse value may be clamped to the same one
            return Q(phase=phase, track=track)
        best = min(best, 10**MAX_EXPONENT)
        step = _ABSOLUTE_STEP if abs(best) < 0.99 else _RELATIVE_STEP * abs(best)
    return Q(phase=phase, track=track) & (
        Q(value__gte=best - step) if track.higher_is_better else Q(value__lte=step - best)
    )


def _select_leader(score_filter: ScoreFilter, entries: list[_Entry]) -> Leader:
    """Return the first of the best `entries`, which are in submission order."""
    track = score_filter.track

    def round_value(entry: _Entry) -> float:
        return score_filter.round_value(track.metrics[0], entry.value, entry.item_count) or 0.0

    values = [round_value(entry) if score_filter.disclosure is Disclosure.LIVE else entry.value for entry in entries]
    best_value = max(values) if track.higher_is_better else min(values)
    leaders = [entry for entry, value in zip(entries, values, strict=True) if value == best_value]
    first, name_filter = leaders[0], get_name_filter(AnonymousUser(), score_filter.phase)
    return Leader(
        phase=score_filter.phase,
        track=track,
        team=name_filter.filter_name(first.team_id, first.team, first.is_baseline, first.edition),
        is_baseline=first.is_baseline,
        precomputed=first.precomputed_id is not None,
        value=round_value(first),
        decimals=score_filter.get_decimals(first.item_count),
        tied_count=len({entry.team_id for entry in leaders}) - 1,
    )
