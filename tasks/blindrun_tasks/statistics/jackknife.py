"""The delete-a-group jackknife: intervals and paired replicates from a metric's values without each block."""

import math

import numpy as np

from blindrun_tasks.statistics.intervals import Z
from blindrun_tasks.statistics.resampling import REPLICATE_COUNT, create_bit_generator

MAX_BLOCKS = 30


def draw_multipliers(block_count: int, seed: bytes) -> np.ndarray:
    """Return blocks x replicates draws of the multivariate t distribution with `block_count` - 1 degrees of freedom.

    Their sample mean and covariance are made exact, which reduces the Monte Carlo error of a test's critical value.
    """
    degrees_of_freedom = block_count - 1
    bits = create_bit_generator(seed).random_raw((2, block_count + degrees_of_freedom, REPLICATE_COUNT))
    uniform = ((bits >> np.uint64(12)) + 0.5) / 2.0**52
    normal = np.sqrt(-2 * np.log(uniform[0])) * np.cos(2 * np.pi * uniform[1])  # Box and Muller's transform
    draws = normal[:block_count] / np.sqrt(np.mean(normal[block_count:] ** 2, axis=0))
    draws -= draws.mean(axis=1, keepdims=True)
    whitened = np.linalg.solve(np.linalg.cholesky(draws @ draws.T / REPLICATE_COUNT), draws)
    return whitened * math.sqrt(degrees_of_freedom / (degrees_of_freedom - 2))


def estimate_jackknife(value: float, subset_values: np.ndarray, multipliers: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the margin of Student's 95% interval for `value`, and replicates for `paired` and `tied_with_best`.

    `subset_values` has the metric without each block. With shared `multipliers`, the difference of two runs' replicates
    is distributed as Student's t times the jackknife's standard error of their difference.
    """
    block_count = len(subset_values)
    deviations = (subset_values - subset_values.mean()) * math.sqrt((block_count - 1) / block_count)
    return compute_t_quantile(block_count - 1) * math.hypot(*deviations), value + deviations @ multipliers


def compute_t_quantile(degrees_of_freedom: int) -> float:
    """Return the 97.5th percentile of Student's t by Fisher's expansion, within 2e-5 from 19 `degrees_of_freedom`."""
    terms = (
        (Z**3 + Z) / 4,
        (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96,
        (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384,
    )
    return Z + sum(term / float(degrees_of_freedom**power) for power, term in enumerate(terms, 1))
