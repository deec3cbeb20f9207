"""Tie sets: the scores that are not significantly different from first place. They are computed in the background."""

import hashlib
import logging
import math
import time
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from blindrun.isolation.calls import UnreadableFileError
from blindrun.models import LeaderboardChange, LeaderboardEntry, Score, TieSet, Track
from blindrun.services.runs.paired_tests import count_groups, is_outdated, permute_scores, unpack_replicates
from blindrun_tasks.statistics.comparison import get_usable_replicates, tied_with_best

logger = logging.getLogger(__name__)

TIME_SLICE_S = 20  # for the permutation tests of one leaderboard, before the next is processed


class TimeSliceExpiredError(Exception):
    """The permutation tests of a leaderboard are incomplete. Those that finished are cached for the next call."""


class _Row(NamedTuple):
    score_id: int
    value: float
    truth: str
    scorer_version: int
    predictions: str
    replicates: dict[str, np.ndarray]  # of the ranking metric, or empty


def compute_fingerprint(score_ids: Iterable[int]) -> str:
    """Return a hash of `score_ids`. A leaderboard shows a tie set only if it was computed for exactly its scores."""
    return hashlib.sha256(np.sort(np.fromiter(score_ids, "<i8")).tobytes()).hexdigest()


def refresh_changed_ties() -> None:
    changes = list(LeaderboardChange.objects.values_list("id", "phase")[:10_000])
    for phase_id in {phase_id for _, phase_id in changes}:
        for track in Track.objects.filter(task__phases=phase_id):
            try:
                refresh_ties(phase_id, track, timeout_s=TIME_SLICE_S)
            except TimeSliceExpiredError:
                LeaderboardChange.objects.create(phase_id=phase_id)
    LeaderboardChange.objects.filter(pk__in=[pk for pk, _ in changes]).delete()


def refresh_ties(phase_id: int, track: Track, *, timeout_s: float = math.inf) -> None:
    ranked_entries = LeaderboardEntry.objects.filter(phase=phase_id, track=track, late=False, team__edition="")
    tie_sets = TieSet.objects.filter(phase=phase_id, track=track)
    if tie_sets.filter(fingerprint=compute_fingerprint(ranked_entries.values_list("score", flat=True))).exists():
        return
    columns = "score", "value", "score__truth", "score__scorer_version", "run__predictions", "score__replicates__npz"
    metric = track.metrics[0]
    rows = [
        _Row(score_id, value, truth, version, predictions, unpack_replicates(npz, metric) if npz else {})
        for score_id, value, truth, version, predictions, npz in ranked_entries.values_list(*columns).iterator(
            chunk_size=100
        )
    ]
    fingerprint = compute_fingerprint(row.score_id for row in rows)
    rows = [row for row in rows if row.value is not None]
    if any(is_outdated(track, row.scorer_version) for row in rows):
        return  # upgrading a score adds a LeaderboardChange
    # While a leaderboard is being rescored, its replicates come from different weights.
    is_paired = len({(row.truth, row.scorer_version) for row in rows}) == 1
    tied_ids = _find_tied_ids(track, rows, timeout_s) if is_paired else None
    fields = {"fingerprint": fingerprint, "scores": tied_ids}
    TieSet.objects.update_or_create(phase_id=phase_id, track=track, defaults=fields)


def _find_tied_ids(track: Track, rows: list[_Row], timeout_s: float) -> list[int] | None:
    """Return the ids of the scores that are tied with the best, or None if there is no test.

    A row without replicates takes no part in the test, and is marked by its position alone.
    """
    metric, tested_rows = track.metrics[0], [row for row in rows if row.replicates]
    if not tested_rows or not (sample := Score.objects.filter(pk=tested_rows[0].score_id).first()):
        return None
    group_count, test_group_count = count_groups(sample, metric)
    get_deadline = cache(lambda: time.monotonic() + timeout_s)  # starts at the first permutation test

    def permute(index_a: int, index_b: int) -> np.ndarray | None:
        if get_deadline() < time.monotonic():
            raise TimeSliceExpiredError
        a, b = tested_rows[index_a], tested_rows[index_b]
        return permute_scores(track, a.truth, metric, (a.score_id, a.predictions), (b.score_id, b.predictions))

    sign = 1 if track.higher_is_better else -1
    values = sign * np.array([row.value for row in tested_rows])
    if max(sign * row.value for row in rows) > values.max():
        return None  # first place has no replicates, so no row can be tested against it
    replicates = np.stack([get_usable_replicates(row.replicates, metric, group_count) for row in tested_rows])
    try:
        tied = tied_with_best(
            values,
            replicates,
            higher_is_better=True,
            groups=test_group_count,
            permute=permute,
            is_jackknife=track.task.spec.has_jackknife,
        )
    except UnreadableFileError:
        logger.warning("A permutation test on track %s exceeded MAX_SCORING_CPU_S or MAX_SCORING_MEMORY_MB.", track.pk)
        return None
    cutoff = values[values > values[~tied].max(initial=-np.inf)].min()  # the end of the tied prefix
    tied_ids = {row.score_id for row, is_tied in zip(tested_rows, tied, strict=True) if is_tied}
    return [row.score_id for row in rows if sign * row.value >= cutoff or row.score_id in tied_ids]
