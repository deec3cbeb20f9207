"""Sorting hashes and random numbers."""

import numpy as np


def sort_random_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices that sort the uniformly distributed 64-bit integers `keys`, and the sorted keys.

    `np.sort` is four times as fast as `np.argsort`, so each key's low bits are replaced by its index. That order is
    nearly sorted, which a stable sort completes in linear time.
    """
    index_mask = keys.dtype.type((1 << len(keys).bit_length()) - 1)
    packed = keys & ~index_mask | np.arange(len(keys), dtype=keys.dtype)
    packed.sort()
    order = (packed & index_mask).view(np.int64)
    sorted_keys = keys[order]
    if (sorted_keys[1:] < sorted_keys[:-1]).any():
        correction = np.argsort(sorted_keys, kind="stable")
        return order[correction], sorted_keys[correction]
    return order, sorted_keys
