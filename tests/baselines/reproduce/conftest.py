import json
import shutil
from textwrap import dedent

import pytest
import yaml

from blindrun_baselines.cli import main
from blindrun_tasks.sources.corpora.sample import prepare_sample

# It predicts from a text's length and its seed, and logs each training in calls.txt. Marker files make it fail or die.
CUSTOM_SYSTEM_SOURCE = """
    import os, signal
    from dataclasses import dataclass
    from pathlib import Path

    import numpy as np

    from blindrun_baselines.systems import System

    HERE = Path(__file__).parent

    @dataclass(kw_only=True)
    class Custom(System):
        step: int = 1

        def _learn(self, texts, targets):
            with (HERE / "calls.txt").open("a") as calls:
                print(self.step, self.seed, len(texts), file=calls)
            if (HERE / f"fail-{self.step}").exists():
                raise RuntimeError("injected failure")
            if (HERE / f"die-{self.step}").exists():
                os.kill(os.getpid(), signal.SIGKILL)

        def _scores(self, texts):
            return np.eye(2)[[(len(text) // self.step + self.seed) % 2 for text in texts]]
"""


class ExperimentWorkspace:
    """A directory with a bundle, a custom system and an experiment file."""

    def __init__(self, directory):
        self.directory = directory
        self.plan_path = directory / "plan.yaml"
        self.output_directory = directory / "out"
        self.arguments = ["reproduce", str(self.plan_path), "-o", str(self.output_directory)]
        (directory / "custom.py").write_text(dedent(CUSTOM_SYSTEM_SOURCE))

    def write_plan(self, *experiments, datasets=None, **defaults):
        datasets = datasets or {"sample": {"bundle": "sample"}}
        defaults = {"dataset": list(datasets)[-1], "system": "custom.py:Custom"} | defaults
        content = {"datasets": datasets, "defaults": defaults, "experiments": list(experiments)}
        self.plan_path.write_text(yaml.safe_dump(content, sort_keys=False))
        return self

    def run_plan(self, *extra_arguments):
        main([*self.arguments, *extra_arguments])
        return self.read_results()

    def read_results(self):
        return {
            experiment["name"]: experiment
            for experiment in json.loads((self.output_directory / "results.json").read_text())["experiments"]
        }

    def pop_training_calls(self):
        """Return the step, seed and text count of each training since the previous call."""
        log = self.directory / "calls.txt"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return [tuple(map(int, line.split())) for line in lines]

    def get_predictions_path(self, experiment):
        return self.output_directory / experiment["runs"][0]["folder"] / "predictions/predictions.jsonl"


@pytest.fixture(scope="session")
def sample_bundle(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sample") / "bundle"
    prepare_sample(directory)
    return directory


@pytest.fixture
def workspace(tmp_path, sample_bundle):
    shutil.copytree(sample_bundle, tmp_path / "sample")
    return ExperimentWorkspace(tmp_path)
