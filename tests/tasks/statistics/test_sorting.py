import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from blindrun_tasks.statistics.sorting import sort_random_keys


@given(st.lists(st.integers(0, 2**64 - 1) | st.integers(0, 20)), st.sampled_from([np.uint64, np.int64]))
def test_order_equals_stable_argsort(values, dtype):
    keys = np.array(values, np.uint64).view(dtype)
    order, sorted_keys = sort_random_keys(keys)
    assert order.tolist() == np.argsort(keys, kind="stable").tolist()
    assert sorted_keys.tolist() == sorted(keys.tolist())
