"""An index of item ids. For a million ids, matching sorted hashes is faster than a dictionary or a polars join."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from blindrun_tasks.core.normalisation import index_values
from blindrun_tasks.formats.tables.cells import Cells, convert_to_list, hash_cells, is_series
from blindrun_tasks.statistics.sorting import sort_random_keys


class IdIndex(Mapping[str, int]):
    """A mapping from each of `ids` to its index."""

    def __init__(self, ids: Cells) -> None:
        self.ids = ids
        self._order, self._hashes = _sort_hashes(ids)

    @property
    def has_distinct_hashes(self) -> bool:
        """Whether all hashes differ, which proves that the ids do."""
        return bool((self._hashes[1:] != self._hashes[:-1]).all())

    def find_rows(self, other_ids: Cells) -> np.ndarray | None:
        """Return the index in `other_ids` of each id, or None unless `other_ids` is a permutation of the ids.

        A hash has 64 bits, so a wrong id collides with the one that it replaces once in 10^19 times.
        """
        if is_series(self.ids) and not is_series(other_ids):
            return IdIndex(convert_to_list(self.ids)).find_rows(other_ids)
        order, hashes = _sort_hashes(other_ids if is_series(self.ids) else convert_to_list(other_ids))
        if not (np.array_equal(hashes, self._hashes) and self.has_distinct_hashes):
            return None
        rows = np.empty_like(order)
        rows[self._order] = order
        return rows

    @cached_property
    def _indices(self) -> dict[str, int]:
        return index_values(convert_to_list(self.ids))

    def __getitem__(self, item_id: str) -> int:
        return self._indices[item_id]

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __len__(self) -> int:
        return len(self.ids)


def _sort_hashes(ids: Cells) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices that sort `ids` by hash, and the sorted hashes."""
    return sort_random_keys(hash_cells(ids))
