"""The Bayesian bootstrap over groups. Its weights are fixed by a split's seed, so all runs on it are paired."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blindrun_tasks.statistics.sorting import sort_random_keys

REPLICATE_COUNT = 1000
MAX_BUCKETS = 2048
_WEIGHT_STEP = 2.0**-16


@dataclass(frozen=True)
class Resampling:
    """The bootstrap weights of a split. All items of a group are in one bucket, and share its weights."""

    bucket: np.ndarray  # each item's bucket index
    weights: np.ndarray  # buckets x replicates

    @classmethod
    def draw(cls, group: np.ndarray, seed: bytes) -> Resampling:
        """Draw the weights from `seed`. `group` has each item's group index.

        Beyond MAX_BUCKETS, groups are pooled at random.
        """
        group_count = int(group.max()) + 1
        bucket_count = min(group_count, MAX_BUCKETS)
        rng = create_bit_generator(seed)
        bucket_of_group = sort_random_keys(rng.random_raw(group_count))[0] % bucket_count
        # Exponential weights, as multiples of a power of two: their sums are exact in whatever order BLAS adds.
        levels = np.ceil(-np.log((np.arange(1 << 16) + 0.5) / (1 << 16)) / _WEIGHT_STEP) * _WEIGHT_STEP
        draws = rng.random_raw(bucket_count * REPLICATE_COUNT // 4).astype("<u8").view("<u2")
        return cls(
            make_read_only(bucket_of_group[group]), make_read_only(levels[draws].reshape(bucket_count, REPLICATE_COUNT))
        )

    @property
    def bucket_count(self) -> int:
        return len(self.weights)

    @cached_property
    def swaps(self) -> np.ndarray:
        """Fair coin flips for permutation tests, as buckets x replicates: whether a weight is above the median."""
        return make_read_only(self.weights > np.log(2))

    def compute_replicates(self, sums: np.ndarray) -> np.ndarray:
        """Return the weighted totals (... x replicates) of the per-bucket `sums` (... x buckets)."""
        return (sums.reshape(-1, self.bucket_count) @ self.weights).reshape(*sums.shape[:-1], REPLICATE_COUNT)


def create_bit_generator(seed: bytes) -> np.random.PCG64:
    """Return a bit generator for `seed`. numpy guarantees a stable stream for raw bits only, not for distributions."""
    return np.random.PCG64(int.from_bytes(hashlib.sha256(seed).digest()))


def make_read_only(array: np.ndarray) -> np.ndarray:
    """Make `array` read-only, and return it."""
    array.flags.writeable = False
    return array
