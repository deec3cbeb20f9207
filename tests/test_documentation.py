"""The examples in docs/ are valid."""

import re
from pathlib import Path

import pytest
import yaml

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
YAML_EXAMPLES = [
    pytest.param(example, id=f"{path.name}-{index}")
    for path in sorted(DOCS_DIRECTORY.glob("*.md"))
    for index, example in enumerate(re.findall(r"^```yaml\n(.*?)^```", path.read_text(), re.DOTALL | re.MULTILINE))
]


@pytest.mark.parametrize("example", YAML_EXAMPLES)
def test_yaml_example_parses(example):
    assert yaml.safe_load(example)
