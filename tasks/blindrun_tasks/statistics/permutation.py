"""The paired permutation test of the bias metrics.

A permutation swaps two runs' predictions in a random half of the groups, and both runs are scored again. Scores are
swapped as ranks, so their scales do not matter. If the runs are exchangeable, the test is exact at any subgroup size.
"""

from collections.abc import Mapping
from itertools import compress
from pkgutil import resolve_name

import numpy as np

from blindrun_tasks.declarations.metrics import Metric
from blindrun_tasks.statistics.auc import Ranking
from blindrun_tasks.statistics.bias import compute_power_mean
from blindrun_tasks.statistics.resampling import REPLICATE_COUNT
from blindrun_tasks.statistics.subgroups import AUC_CELLS, Subgroups

_MAX_BLOCK_SIZE = 1 << 22  # items x permutations in memory at a time


def create_item_arrays(ranking: Ranking, flagged: np.ndarray) -> dict[str, np.ndarray]:
    """Return the per-item arrays that `permute_difference` needs from a run. They are as secret as its replicates."""
    _, indices, counts = np.unique(ranking.scores, return_inverse=True, return_counts=True)
    doubled_midranks = (2 * np.cumsum(counts) - counts).astype(np.min_scalar_type(2 * len(indices)))
    return {"item_ranks": doubled_midranks[indices], "item_flags": flagged}


def permute_difference(
    subgroups: Subgroups | None, metric: Metric, arrays_a: Mapping[str, np.ndarray], arrays_b: Mapping[str, np.ndarray]
) -> np.ndarray | None:
    """Return `metric` of run A minus that of run B under each of the split's permutations.

    Return None for a metric that has no permutation test, or that is undefined.
    """
    test = metric.permutation_test
    if subgroups is None or test is None or not (arrays_a and arrays_b):
        return None
    if not all(subgroups.inclusion_masks[name].any() for name in test.subgroup_metrics):
        return None
    a, b = arrays_a[test.array_key], arrays_b[test.array_key]
    compute_values = resolve_name(test.function)
    swaps, bucket = subgroups.resampling.swaps, subgroups.resampling.bucket
    step = 8 * max(_MAX_BLOCK_SIZE // len(a) // 8, 1)  # `_count_wins` packs up to 8 permutations into a word
    blocks = (swaps[:, start : start + step][bucket] for start in range(0, REPLICATE_COUNT, step))
    return np.concatenate([np.subtract(*compute_values(subgroups, a, b, swapped)) for swapped in blocks])


def compute_permuted_bias_parities(
    subgroups: Subgroups, a: np.ndarray, b: np.ndarray, swapped: np.ndarray
) -> np.ndarray:
    """Return `bias_parity` as 2 runs x permutations. `swapped` is items x permutations."""
    members = [np.arange(len(a)), *compress(subgroups.members, subgroups.inclusion_masks["parity_gap"])]
    changes = swapped * (b.astype(np.int8) - a)[:, None]
    change_sums = np.stack([changes[items].sum(axis=0, dtype=np.int32) for items in members])
    count_a, count_b = (np.array([[flags[items].sum()] for items in members]) for flags in (a, b))
    counts = np.stack([count_a + change_sums, count_b - change_sums])
    sizes = subgroups.item_counts[subgroups.inclusion_masks["parity_gap"], None]
    gaps = counts[:, 1:] / sizes - (counts[:, :1] - counts[:, 1:]) / (len(a) - sizes)
    return np.abs(gaps).mean(axis=1)


def compute_permuted_bias_aucs(subgroups: Subgroups, a: np.ndarray, b: np.ndarray, swapped: np.ndarray) -> np.ndarray:
    """Return `bias_auc` as 2 runs x permutations. `swapped` is items x permutations."""
    is_positive, ranks, swapped = subgroups.is_positive, np.stack([a, b]).astype(np.int64), swapped.view(np.uint8)
    positives, negatives = np.flatnonzero(is_positive), np.flatnonzero(~is_positive)
    positive_wins = _count_wins(ranks, swapped, positives, negatives)
    negative_wins = _count_wins(-ranks, swapped, negatives, positives)
    overall = _sum_items(positive_wins) / (2 * len(positives) * len(negatives))

    inclusion_masks, sizes = subgroups.inclusion_masks, subgroups.support.sum(axis=2)
    aucs: dict[str, list[np.ndarray]] = {name: [] for name in AUC_CELLS}
    for index in np.flatnonzero(np.any([inclusion_masks[name] for name in AUC_CELLS], axis=0)):
        items = subgroups.members[index]
        subgroup_positives, subgroup_negatives = items[is_positive[items]], items[~is_positive[items]]
        within = _sum_items(_count_wins(ranks, swapped, subgroup_positives, subgroup_negatives))
        wins = {
            "subgroup_auc": within,
            "bpsn_auc": _sum_items(negative_wins[np.searchsorted(negatives, subgroup_negatives)]) - within,
            "bnsp_auc": _sum_items(positive_wins[np.searchsorted(positives, subgroup_positives)]) - within,
        }
        for name, cells in AUC_CELLS.items():
            if inclusion_masks[name][index]:
                aucs[name].append(wins[name] / (2 * sizes[list(cells), index].prod()))
    return np.mean([overall, *(compute_power_mean(np.stack(values)) for values in aucs.values())], axis=0)


def _count_wins(ranks: np.ndarray, swapped: np.ndarray, items: np.ndarray, opponents: np.ndarray) -> np.ndarray:
    """Return twice the number of `opponents` ranked below each of `items`, as items x 2 runs x permutations.

    A tie counts as half. Both runs' ranks of the opponents are sorted once. A permutation gives each of these ranks to
    one of the runs, so a cumulative sum counts the first run's, and the remainder are the second run's.
    """
    dtype = np.min_scalar_type(4 * len(opponents))  # unsigned: an intermediate difference may wrap around
    pooled_ranks = ranks[:, opponents].ravel()
    order = np.argsort(pooled_ranks)
    from_b, opponent_indices = np.divmod(order, max(len(opponents), 1))
    counts_below = np.zeros((len(order) + 1, swapped.shape[1]), dtype)
    counts_below[1:] = swapped[opponents[opponent_indices]] == from_b.astype(np.uint8)[:, None]
    packed = counts_below.view(np.uint64)  # no count overflows, so one addition serves several permutations
    np.cumsum(packed, axis=0, out=packed)

    start, end = (np.searchsorted(pooled_ranks[order], ranks[:, items], side) for side in ("left", "right"))
    below_a, below_b = counts_below[start] + counts_below[end]
    pooled_below_a, pooled_below_b = (start + end).astype(dtype)[:, :, None]
    is_swapped = swapped[items].astype(dtype)
    change = is_swapped * (below_b - below_a)
    wins = np.empty((len(items), 2, swapped.shape[1]), dtype)
    np.add(below_a, change, out=wins[:, 0])
    np.add(pooled_below_b - below_b + change, is_swapped * (pooled_below_a - pooled_below_b), out=wins[:, 1])
    return wins


def _sum_items(wins: np.ndarray) -> np.ndarray:
    """Sum over the first axis in the narrowest type that cannot overflow, which is several times faster."""
    dtype = np.min_scalar_type(np.iinfo(wins.dtype).max * len(wins))
    return wins.sum(axis=0, dtype=dtype).astype(float)
