"""The possibly overlapping subgroups of a split, with the run-independent counts precomputed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blindrun_tasks.statistics.resampling import Resampling, make_read_only

# A subgroup partitions the items into four cells.
BACKGROUND_NEGATIVE, BACKGROUND_POSITIVE, NEGATIVE, POSITIVE = range(4)
# The cells that each AUC ranks against each other, positives first.
AUC_CELLS = {
    "subgroup_auc": (POSITIVE, NEGATIVE),
    "bpsn_auc": (BACKGROUND_POSITIVE, NEGATIVE),
    "bnsp_auc": (POSITIVE, BACKGROUND_NEGATIVE),
}


@dataclass(frozen=True)
class Subgroups:
    names: tuple[str, ...]
    members: tuple[np.ndarray, ...]  # each subgroup's items
    item_counts: np.ndarray  # per subgroup
    group_counts: np.ndarray  # per subgroup
    is_positive: np.ndarray  # per item
    resampling: Resampling
    support: np.ndarray  # cells x subgroups x buckets
    support_replicates: np.ndarray  # cells x subgroups x replicates
    min_class_sizes: np.ndarray  # per subgroup: with fewer positive or negative items, it counts in no summary metric

    @classmethod
    def build(
        cls,
        members: Mapping[str, np.ndarray],
        *,
        is_positive: np.ndarray,
        group: np.ndarray,
        resampling: Resampling,
        min_class_sizes: Sequence[int] | int = 0,
    ) -> Subgroups:
        item_indices = tuple(map(make_read_only, members.values()))
        item_counts = np.array([len(indices) for indices in item_indices])
        group_counts = np.array([len(set(group[indices].tolist())) for indices in item_indices])
        support = np.stack(
            [count_cell_items(inside, is_positive, resampling) for inside in _iter_masks(item_indices, len(group))],
            axis=1,
        )
        counts = make_read_only(support), make_read_only(resampling.compute_replicates(support))
        sizes, limits = (
            (make_read_only(item_counts), make_read_only(group_counts)),
            make_read_only(np.array(min_class_sizes)),
        )
        return cls(tuple(members), item_indices, *sizes, make_read_only(is_positive), resampling, *counts, limits)

    def iter_masks(self) -> Iterator[np.ndarray]:
        """Yield each subgroup's boolean mask over the items."""
        return _iter_masks(self.members, len(self.is_positive))

    @cached_property
    def inclusion_masks(self) -> dict[str, np.ndarray]:
        """For each metric, the mask of the subgroups in its mean: those that define it and are large enough."""
        sizes = self.support.sum(axis=2)
        is_large_enough = sizes[[POSITIVE, NEGATIVE]].min(axis=0) >= self.min_class_sizes
        defined = {name: sizes[list(cells)].all(axis=0) for name, cells in AUC_CELLS.items()}
        defined["parity_gap"] = (self.item_counts > 0) & (self.item_counts < len(self.is_positive))
        return {name: make_read_only(mask & is_large_enough) for name, mask in defined.items()}

    @property
    def left_out(self) -> dict[str, list[str]]:
        """For each subgroup that is excluded from any mean, the names of those metrics."""
        masks = self.inclusion_masks.items()
        excluded = ([metric for metric, mask in masks if not mask[index]] for index in range(len(self.names)))
        return {name: metrics for name, metrics in zip(self.names, excluded, strict=True) if metrics}


def count_cell_items(
    inside: np.ndarray, is_positive: np.ndarray, resampling: Resampling, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return the item counts, or the sums of `weights`, as cells x buckets for the subgroup with the mask `inside`."""
    cells = (2 * inside + is_positive) * resampling.bucket_count + resampling.bucket
    return np.bincount(cells, weights, 4 * resampling.bucket_count).astype(float, copy=False).reshape(4, -1)


def _iter_masks(members: tuple[np.ndarray, ...], item_count: int) -> Iterator[np.ndarray]:
    for indices in members:
        inside = np.zeros(item_count, bool)
        inside[indices] = True
        yield inside
