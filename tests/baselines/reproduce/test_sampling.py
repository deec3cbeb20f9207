from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun_baselines.files import Example
from blindrun_baselines.reproduce.sampling import sample_examples
from blindrun_baselines.texts import Text

SHOT = Example(Text("shot", shot=True), "0")


def create_examples(*counts):
    return [Example(f"{label} {n}", str(label)) for label, count in enumerate(counts) for n in range(count)]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.integers(2, 40), min_size=2, max_size=3), st.floats(0, 1), st.integers(0, 9))
def test_sample_is_stratified_nested_and_includes_shots(counts, fraction, draw):
    total = sum(counts)
    size = min(max(len(counts), round(fraction * total)), total - 1)
    small, large = (
        sample_examples([*create_examples(*counts), SHOT], size=sample_size, draw=draw)
        for sample_size in (size, size + 1)
    )
    assert small[-1] is SHOT
    assert len(small) == size + 1
    assert set(small) < set(large)
    label_counts = Counter(example.label for example in small[:-1])
    for label, count in enumerate(counts):
        assert label_counts[str(label)] >= 1
        assert abs(label_counts[str(label)] - size * count / total) < len(counts)


def test_fractional_sample_is_determined_by_draw():
    first, repeated, different = (sample_examples(create_examples(50, 50), size=0.1, draw=draw) for draw in (0, 0, 1))
    assert len(first) == 10
    assert first == repeated != different
