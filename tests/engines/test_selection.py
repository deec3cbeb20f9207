import pytest

from tests.engines.engines import LIMIT_TESTS, MISSING_CONTROLLER_TESTS, RUNNER_TESTS


@pytest.mark.parametrize("node_id", [*RUNNER_TESTS, *LIMIT_TESTS, *MISSING_CONTROLLER_TESTS])
def test_selected_test_exists(pytestconfig, node_id):
    """`make test` does not start the engines, so it would not otherwise notice a renamed test."""
    path, _, name = node_id.partition("::")
    assert (pytestconfig.rootpath / path).exists()
    assert not name or f"def {name}(" in (pytestconfig.rootpath / path).read_text()
