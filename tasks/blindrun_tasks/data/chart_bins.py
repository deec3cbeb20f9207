"""Binning and ratios for the chart data of the task kinds."""

import numpy as np

_BIN_COUNT = 10
UNIT_EDGES = tuple(index / _BIN_COUNT for index in range(_BIN_COUNT + 1))


def count_unit_bins(values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the number of `values`, or the sum of their `weights`, in each bin of UNIT_EDGES."""
    return np.bincount(np.digitize(values, UNIT_EDGES[1:-1]), weights, minlength=_BIN_COUNT)


def list_ratios(numerators: np.ndarray, denominators: np.ndarray) -> list[float | None]:
    """Return the ratios as JSON values, with None where the denominator is 0."""
    pairs = zip(numerators.tolist(), denominators.tolist(), strict=True)
    return [numerator / denominator if denominator else None for numerator, denominator in pairs]
