"""A partition of a split's items into slices, with the run-independent counts precomputed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blindrun_tasks.statistics.resampling import Resampling, make_read_only


@dataclass(frozen=True)
class Slicing:
    names: tuple[str, ...]  # ("",) for the whole split
    slice_indices: np.ndarray  # each item's slice index
    item_counts: np.ndarray  # per slice
    group_counts: np.ndarray  # per slice
    class_count: int
    resampling: Resampling
    cell_offsets: np.ndarray  # each item's flat index in a slices x classes x buckets array, for class 0
    support: np.ndarray  # slices x classes x buckets
    support_replicates: np.ndarray  # slices x classes x replicates

    @classmethod
    def build(
        cls,
        names: tuple[str, ...],
        slice_indices: np.ndarray,
        *,
        label: np.ndarray,
        class_count: int,
        group: np.ndarray,
        resampling: Resampling,
    ) -> Slicing:
        slice_count, bucket_count = len(names), resampling.bucket_count
        cell_offsets = slice_indices * (class_count * bucket_count) + resampling.bucket
        support = _count_cells(cell_offsets + label * bucket_count, (slice_count, class_count, bucket_count))
        pairs = np.sort(group * slice_count + slice_indices)
        group_counts = np.bincount(pairs[np.diff(pairs, prepend=-1) != 0] % slice_count, minlength=slice_count)
        item_counts = np.bincount(slice_indices, minlength=slice_count)
        counts = (
            make_read_only(cell_offsets),
            make_read_only(support),
            make_read_only(resampling.compute_replicates(support)),
        )
        return cls(
            names,
            make_read_only(slice_indices),
            make_read_only(item_counts),
            make_read_only(group_counts),
            class_count,
            resampling,
            *counts,
        )

    @property
    def is_whole_split(self) -> bool:
        return self.names == ("",)

    @cached_property
    def _bucket_cells(self) -> np.ndarray:
        """Each item's flat index in a slices x buckets array."""
        if self.is_whole_split:
            return self.resampling.bucket
        return make_read_only(self.slice_indices * self.resampling.bucket_count + self.resampling.bucket)

    def count_items(self, label: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Return the item counts, or the sums of `weights`, as slices x classes x buckets."""
        return _count_cells(self.cell_offsets + label * self.resampling.bucket_count, self.support.shape, weights)

    def sum_items(self, values: np.ndarray) -> np.ndarray:
        """Return the sums of the items' `values` over all classes, as slices x buckets."""
        return _count_cells(self._bucket_cells, (len(self.names), self.resampling.bucket_count), values)

    def sum_slices(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of the items' `values` in each slice."""
        if len(self.names) == 1:
            return values.sum(keepdims=True)
        return np.bincount(self.slice_indices, values, minlength=len(self.names))

    def find_maxima(self, values: np.ndarray) -> np.ndarray:
        """Return the maximum of the items' `values` in each slice."""
        if len(self.names) == 1:
            return values.max(keepdims=True)
        maxima = np.full(len(self.names), values.min())
        np.maximum.at(maxima, self.slice_indices, values)
        return maxima

    def broadcast_to_items(self, slice_values: np.ndarray) -> np.ndarray:
        """Return each item's element of `slice_values`, in a shape that broadcasts against an array of items."""
        return slice_values if len(self.names) == 1 else slice_values[self.slice_indices]


def _count_cells(cells: np.ndarray, shape: tuple[int, ...], weights: np.ndarray | None = None) -> np.ndarray:
    return np.bincount(cells, weights, minlength=int(np.prod(shape))).astype(float, copy=False).reshape(shape)
