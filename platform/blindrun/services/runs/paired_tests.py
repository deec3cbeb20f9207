"""Paired tests between stored scores. Comparisons and tie marks both get their inputs here, so they agree."""

import io
from functools import lru_cache, partial

import numpy as np

from blindrun.isolation.calls import run_with_truth
from blindrun.models import Replicates, Score, Track
from blindrun_tasks.comparing import count_test_groups, permute_runs
from blindrun_tasks.scoring import TrackScore, get_scorer_version
from blindrun_tasks.statistics.comparison import Difference, get_usable_replicates, paired

# A leaderboard needs one entry (8 KB) for each run, and reuses them until first place changes.
_PERMUTATION_CACHE_SIZE = 8192

# A score's primary key, and the digest of its run's predictions.
type ScoreKey = tuple[int, str]


def pack_replicates(result: TrackScore) -> bytes:
    """Return the value of `Replicates.npz`: the replicates and the per-item arrays of `result`."""
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **result.replicates, **result.item_arrays)
    return buffer.getvalue()


def unpack_replicates(npz: bytes | memoryview, key: str) -> dict[str, np.ndarray]:
    """Return the array `key` of `npz` in a dictionary, which is empty if there is no such array."""
    with np.load(io.BytesIO(npz), allow_pickle=False) as arrays:
        return {key: arrays[key]} if key in arrays else {}


def is_outdated(track: Track, scorer_version: int) -> bool:
    """Return whether scores of `scorer_version` on `track` cannot be tested until `score_upgrade` has updated them."""
    return scorer_version < get_scorer_version(track.task.spec.kind)


def count_groups(score: Score, metric: str) -> tuple[int, int]:
    """Return the number of groups in the split of `score`, and the number that a test of `metric` depends on."""
    detail, track = score.detail.data, score.track.task.spec.get_track(score.track.name)
    group_count = detail["sizes"][""]["groups"]
    return group_count, count_test_groups(track, metric, group_count, detail.get("confusion", {}))


def compute_difference(a: Score, b: Score, metric: str) -> Difference:
    """Return the paired test of `metric` for `a` minus `b`, which share a track, a truth and a scorer version."""
    group_count, test_group_count = count_groups(a, metric)
    replicates = [
        get_usable_replicates(unpack_replicates(score.replicates.npz, metric), metric, group_count) for score in (a, b)
    ]
    permuted = permute_scores(a.track, a.truth, metric, (a.pk, a.run.predictions), (b.pk, b.run.predictions))
    values = a.metrics[metric]["value"], b.metrics[metric]["value"]
    return paired(*values, *replicates, groups=test_group_count, permuted=permuted)


def permute_scores(track: Track, truth: str, metric: str, key_a: ScoreKey, key_b: ScoreKey) -> np.ndarray | None:
    """Return the permuted differences of two scores on the truth digest `truth`, if `metric` has a permutation test.

    Raise UnreadableFileError if the test exceeds the limits of an isolated process.
    """
    test = track.task.spec.get_track(track.name).get_metric(metric).permutation_test
    if test is None:
        return None
    return _permute_scores(track, truth, metric, test.array_key, key_a, key_b)


@lru_cache(maxsize=_PERMUTATION_CACHE_SIZE)
def _permute_scores(
    track: Track, truth: str, metric: str, array_key: str, key_a: ScoreKey, key_b: ScoreKey
) -> np.ndarray | None:
    arrays_a, arrays_b = (
        unpack_replicates(Replicates.objects.get(pk=score_id).npz, array_key) for score_id, _ in (key_a, key_b)
    )
    permute = partial(permute_runs, track=track.name, metric=metric, arrays_a=arrays_a, arrays_b=arrays_b)
    return run_with_truth(permute, track.task.spec, truth, file_name="predictions")
