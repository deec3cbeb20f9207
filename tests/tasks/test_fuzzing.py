import pytest

from tests.tasks.fuzzing import fuzz_reader

SEEDS = {
    "archives": [*range(500), 3911],
    "bundles": [*range(100), 330, 333, 437, 1176],
    "predictions": [*range(400), 5787],
    "workbooks": range(400),
    "columnar": range(150),
    "evaluations": range(500),
}


@pytest.mark.parametrize("reader", SEEDS)
def test_mutated_input_is_accepted_or_raises_printable_input_error(reader):
    accepted_count, crashes = fuzz_reader(reader, SEEDS[reader])
    assert crashes == {}
    assert 0 < accepted_count < len(SEEDS[reader])
