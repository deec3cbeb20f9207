"""The `score` command."""

import json

import pytest
from typer.testing import CliRunner

from blindrun.cli import app
from blindrun_tasks.sources.corpora.sample import prepare_sample
from tests.tasks.bundles import write_manual_bundle


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    root = tmp_path_factory.mktemp("sample")
    prepare_sample(root)
    return root


def run_score(bundle, *options, split="test"):
    return CliRunner().invoke(app, ["score", str(bundle), str(bundle / f"splits/{split}/truth.jsonl"), *options])


def test_json_output_has_documented_structure(bundle):
    result = json.loads(run_score(bundle, "--json").stdout)
    assert list(result) == ["metrics", "slices", "sizes", "confusion"]
    assert result["metrics"]["accuracy"] == {"value": 1, "low": pytest.approx(270 / (270 + 1.96**2)), "high": 1}
    assert result["slices"]["lang=de,domain=Games"]["f1"]["value"] == 1
    assert result["sizes"]["lang=de"] == {"items": 270, "groups": 270}


def test_text_output_has_intervals_and_slices(bundle):
    lines = [
        " ".join(line.split()) for line in run_score(bundle, "--split", "smoke", split="smoke").stdout.splitlines()
    ]
    assert "accuracy 1.0000 [0.8865, 1.0000]" in lines
    assert any(line.startswith("lang=es 30 1.0000") for line in lines)


def test_predictions_of_another_split_are_detected(bundle):
    assert "another split" in str(run_score(bundle, split="smoke").exception)


def test_all_tracks_are_scored_unless_one_is_selected(tmp_path):
    lines = [{"id": "1", "track": track, "label": "0"} for track in "ab"]
    write_manual_bundle(tmp_path, lines, title="Clear \x1b[2J", tracks=[{"name": "a"}, {"name": "b"}])
    assert list(json.loads(run_score(tmp_path, "--json").stdout)["tracks"]) == ["a", "b"]
    assert run_score(tmp_path, "--track", "b").stdout.startswith("Clear \\x1b[2J, b: 1 item")
