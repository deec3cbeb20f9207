"""Operations on a whole column, which is a list or, from a large or columnar file, a polars Series.

Importing polars takes 0.15 s and starts threads, so a list is never converted unless it meets a Series.
"""

from collections import UserDict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeIs

import numpy as np

from blindrun_tasks.core.normalisation import index_values, parse_number

if TYPE_CHECKING:
    import polars as pl

# A Series has strings without nulls, or else floats, in which null is an empty cell.
type Cells = Sequence[str] | pl.Series

_WHITESPACE = " \t\n\v\f\r\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)  # what `str.strip` removes


class LazyColumns(UserDict[str, Any]):
    """Columns by key, each of which becomes a list when it is first looked up. `data` has them as they are stored."""

    def __getitem__(self, key: str) -> list[str]:
        self.data[key] = cells = convert_to_list(self.data[key])
        return cells


def is_series(cells: Cells) -> TypeIs[pl.Series]:
    return not isinstance(cells, Sequence)


def convert_to_list(cells: Cells) -> list[Any]:
    """Return `cells` as a list, which is `cells` itself if it is one."""
    if is_series(cells):
        return ["" if cell is None else cell for cell in cells] if cells.has_nulls() else cells.to_list()
    return cells if isinstance(cells, list) else list(cells)


def has_values(cells: Cells) -> bool:
    """Return whether any of `cells` is not empty."""
    if is_series(cells):
        return cells.count() > 0 if cells.dtype.is_float() else bool((cells != "").any())
    return any(cell != "" for cell in cells)


def find_empty_cells(cells: Cells) -> list[int]:
    """Return the indices of the empty strings in `cells`."""
    if is_series(cells):
        return (cells == "").arg_true().to_list()
    return [] if all(cells) else [index for index, cell in enumerate(cells) if not cell]


def strip_cells(cells: Cells) -> Cells:
    return cells.str.strip_chars(_WHITESPACE) if is_series(cells) else list(map(str.strip, cells))


def select_cells(cells: Cells, indices: Sequence[int]) -> Cells:
    return cells.gather(np.asarray(indices, np.int64)) if is_series(cells) else [cells[index] for index in indices]


def count_characters(cells: Cells) -> int:
    return int(cells.str.len_chars().to_numpy().sum(dtype=np.int64)) if is_series(cells) else sum(map(len, cells))


def encode_cells(cells: Cells) -> tuple[list[str], np.ndarray]:
    """Return the distinct strings of `cells` in order of first appearance, and each cell's index among them."""
    if is_series(cells):
        import polars as pl

        values = cells.unique(maintain_order=True)
        return values.to_list(), cells.cast(pl.Enum(values)).to_physical().to_numpy().astype(np.int64)
    indices = index_values(cells)
    return list(indices), np.fromiter(map(indices.__getitem__, cells), np.int64, len(cells))


def hash_cells(cells: Cells) -> np.ndarray:
    """Return a 64-bit hash of each of `cells`. Those of a list and of a Series are not comparable."""
    return cells.hash().to_numpy() if is_series(cells) else np.fromiter(map(hash, cells), np.int64, len(cells))


def parse_numbers(cells: Cells) -> np.ndarray:
    """Return `parse_number` of each of `cells`, as an array."""
    if is_series(cells) and not (numbers := cells.cast(float, strict=False)).has_nulls():
        return numbers.to_numpy(writable=True)
    values = convert_to_list(cells)
    try:
        return np.fromiter(map(float, values), float, len(values))
    except ValueError:
        return np.array([parse_number(str(cell)) for cell in values])
