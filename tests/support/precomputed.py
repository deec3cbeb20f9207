"""Adds precomputed predictions to a bundle, and scores the queued runs as the background job process does."""

import json

import yaml

from blindrun.models import Run, RunState
from blindrun.services.runs.scoring import score_run
from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.precomputed import InputDigests, Manifest, get_predictions_directory
from tests.support.bundles import format_predictions


def add_predictions(root, name, *, split="test", error_count=0, content=None, **manifest_fields):
    """Write current predictions of the baseline `name` into the bundle at `root`, which `write_bundle` wrote."""
    with open_bundle(root) as bundle:
        baseline = next(baseline for baseline in bundle.spec.baselines if baseline.name == name)
        fields = {
            "system": baseline.system,
            "options": baseline.get_run_options(bundle.spec.positives),
            "command": baseline.build_command(bundle.spec.positives),
            "seed": 7,
            "hardware": "Two test cores",
            "cpu_s": 654.3,
            "wall_s": 765.4,
            "input_digest": InputDigests.from_bundle(bundle, split).data_digest,
        }
        directory = get_predictions_directory(bundle, name, split)
    (directory / "output").mkdir(parents=True, exist_ok=True)
    (directory / "output/predictions.jsonl").write_text(content or format_predictions("test", error_count=error_count))
    (directory / "manifest.json").write_text(Manifest(**fields | manifest_fields).model_dump_json())


def update_spec(root, **fields):
    (root / "task.yaml").write_text(json.dumps(yaml.safe_load((root / "task.yaml").read_text()) | fields))


def score_queued_runs():
    for run_id in Run.objects.filter(state=RunState.SCORING).values_list("id", flat=True):
        score_run(run_id)
