"""Skips the tests that need torch-geometric on the Python versions where it does not run."""

import sys

import pytest

GRAPH_SYSTEMS = ("gae", "hagnn", "user-gcn")
HAS_TORCH_GEOMETRIC = sys.version_info < (3, 15)
SKIP_REASON = "torch-geometric needs Python 3.14"

needs_torch_geometric = pytest.mark.skipif(not HAS_TORCH_GEOMETRIC, reason=SKIP_REASON)


def mark_if_graph_system(value, system_name):
    """Return `value` as a test parameter, which needs torch-geometric if `system_name` is a graph system."""
    return pytest.param(value, marks=[needs_torch_geometric] if system_name in GRAPH_SYSTEMS else [])
