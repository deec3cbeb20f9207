"""The error of the graph systems on a Python version that torch-geometric does not support."""

import json
import subprocess
import sys

import pytest

from blindrun_baselines.cli import main
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.systems import SYSTEMS
from tests.support.graph_systems import GRAPH_SYSTEMS, HAS_TORCH_GEOMETRIC

pytestmark = pytest.mark.skipif(HAS_TORCH_GEOMETRIC, reason="needs Python 3.15 or later")
MESSAGE = r"need Python 3\.14, because torch-geometric does not run on Python 3\.1\d"


@pytest.mark.parametrize("name", GRAPH_SYSTEMS)
def test_fit_names_required_python(name):
    with pytest.raises(BaselineError, match=MESSAGE):
        SYSTEMS[name]().fit(["an apple", "a drill"], ["fruit", "tool"])
    assert "torch_geometric" not in sys.modules


def test_command_prints_one_error_and_no_traceback(task_directory):
    argv = [
        sys.executable,
        "-m",
        "blindrun_baselines",
        "gae",
        "--train",
        task_directory,
        "-i",
        task_directory,
        "-o",
        task_directory / "out",
    ]
    process = subprocess.run(argv, capture_output=True, text=True)
    assert process.returncode == 1
    assert process.stderr.splitlines()[-1].startswith("error: The graph systems (gae, hagnn, user-gcn) need Python")
    assert "Traceback" not in process.stderr


def test_tsne_analysis_names_required_python(keyword_bundle, tmp_path):
    with pytest.raises(SystemExit, match=MESSAGE):
        main(["analyse", "tsne", str(keyword_bundle), "-o", str(tmp_path)])


def test_reproduce_runs_other_experiments(keyword_bundle, tmp_path):
    experiments = [{"name": name, "system": name, "dataset": "words"} for name in ("gae", "constant")]
    plan = tmp_path / "plan.yaml"
    plan.write_text(json.dumps({"datasets": {"words": {"bundle": str(keyword_bundle)}}, "experiments": experiments}))
    with pytest.raises(SystemExit, match=MESSAGE):
        main(["reproduce", str(plan), "-o", str(tmp_path / "out")])
    results = json.loads((tmp_path / "out/results.json").read_text())["experiments"]
    assert [result["name"] for result in results if result["runs"]] == ["constant"]
