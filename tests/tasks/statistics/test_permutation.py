import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from blindrun_tasks.declarations.metrics import BIAS_AUC, BIAS_METRICS
from blindrun_tasks.statistics import permutation
from blindrun_tasks.statistics.auc import Ranking
from blindrun_tasks.statistics.resampling import REPLICATE_COUNT, Resampling
from blindrun_tasks.statistics.subgroups import Subgroups
from tests.support.reference_permutation import compute_differences
from tests.support.simulation import Sample


def create_item_arrays(scores, label):
    return permutation.create_item_arrays(Ranking(scores, label, 1), scores > 0)


@settings(max_examples=30)
@given(
    seed=st.integers(0, 10_000),
    item_count=st.sampled_from([6, 30, 126, 130, 300]),  # counts change from 8 to 16 bits at 64 items of a class
    decimals=st.sampled_from([0, 6]),
    group_size=st.sampled_from([1, 2]),
)
def test_permuted_differences_match_reference(seed, item_count, decimals, group_size):
    rng, group = np.random.default_rng(seed), np.arange(item_count) // group_size
    label, resampling = rng.integers(2, size=item_count), Resampling.draw(group, b"%d" % seed)
    members = {str(size): rng.permutation(item_count)[:size] for size in (0, 1, 4, item_count // 2, item_count - 1)}
    subgroups = Subgroups.build(members, is_positive=label == 1, group=group, resampling=resampling)
    assume(all(mask.any() for mask in subgroups.inclusion_masks.values()))
    scores = [(label * scale + rng.normal(size=item_count)).round(decimals) for scale in (4, 0.5)]
    swapped = resampling.swaps[resampling.bucket, :20].T
    expected = compute_differences(Sample(label, group, None, None, subgroups), *scores, swapped)
    for metric in BIAS_METRICS:
        actual = permutation.permute_difference(subgroups, metric, *(create_item_arrays(run, label) for run in scores))
        assert actual[:20] == pytest.approx(expected[metric.name], abs=1e-12)


def test_large_split_is_permuted_in_blocks_without_overflow():
    label = np.arange(40_000) % 2
    resampling = Resampling.draw(np.arange(len(label)), b"seed")
    subgroups = Subgroups.build({"a": np.arange(400)}, is_positive=label == 1, group=label * 0, resampling=resampling)
    perfect, inverted = (create_item_arrays(sign * label + 0.5, label) for sign in (1, -1))
    actual = permutation.permute_difference(subgroups, BIAS_AUC, perfect, inverted)
    assert actual.shape == (REPLICATE_COUNT,)
    assert resampling.swaps.mean() == pytest.approx(0.5, abs=0.002)
    # Each AUC of the first run is the mean fraction of unswapped items in its two cells.
    signs = 1 - 2 * resampling.swaps[resampling.bucket, -1]
    assert actual[-1] == pytest.approx((signs.mean() + 2 * signs[:400].mean() + signs[400:].mean()) / 4)
