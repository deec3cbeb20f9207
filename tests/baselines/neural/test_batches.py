import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun_baselines.neural.batches import batch_by_token_budget, create_shuffled_batches

LENGTHS = st.lists(st.integers(0, 300), min_size=1, max_size=80)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(LENGTHS, st.integers(1, 600))
def test_padded_batches_fit_token_budget_and_cover_every_text_once(lengths, budget):
    batches = batch_by_token_budget(lengths, budget)
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert all(len(rows) == 1 or len(rows) * max(lengths[row] for row in rows) <= budget for rows in batches)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(LENGTHS, st.integers(1, 40))
def test_shuffled_batches_cover_every_text_once_with_even_sizes(lengths, batch_size):
    batches = create_shuffled_batches(lengths, batch_size, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert max(map(len, batches)) <= min(batch_size, min(map(len, batches)) + 1)


def test_shuffled_batches_have_little_padding_and_change_each_epoch():
    rng = np.random.default_rng(0)
    lengths = rng.integers(3, 128, 2000)
    first, second = create_shuffled_batches(lengths, 32, rng), create_shuffled_batches(lengths, 32, rng)
    assert sum(len(rows) * lengths[rows].max() for rows in first) < 1.2 * lengths.sum()
    assert not {frozenset(rows) for rows in first} & {frozenset(rows) for rows in second}
