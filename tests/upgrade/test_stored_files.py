"""Bundles and frozen results of earlier releases give the scores that those releases computed."""

import json
import zipfile

import pytest
from typer.testing import CliRunner

from blindrun.cli import app
from tests.upgrade.statistics_changes import omit_changed_statistics
from tests.upgrade.stored_data import RELEASES, assert_matches, extract_release, find_differences, requires_amd64


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def stored_data(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return extract_release(request.param, tmp_path)


def run_json_command(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_score_and_compare_return_recorded_results(stored_data):
    expected = {" ".join(command["arguments"]): command["output"] for command in stored_data.expected["commands"]}
    assert expected
    assert_matches(
        {command: run_json_command(*command.split()) for command in expected}, omit_changed_statistics(expected)
    )


@requires_amd64
def test_stored_evaluator_returns_recorded_score(stored_data, docker_host, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", docker_host)
    leaderboard = stored_data.expected["api"]["organiser"]["tasks/evaluator/leaderboard?phase=Test&track=main"]
    [row] = (row for row in leaderboard["body"]["rows"] if row["team"] == "Alpha")
    actual = run_json_command("score", "bundles/evaluator", "predictions/evaluator/a", "--json")
    assert actual["metrics"]["Hits"]["value"] == row["metrics"]["Hits"]["value"]


def test_frozen_results_are_reproducible(stored_data):
    with zipfile.ZipFile("frozen-results.zip") as archive:
        archive.extractall("frozen")
        results = json.loads(archive.read("results.json"))
    rows = [(track, row) for track, track_rows in results["tracks"].items() for row in track_rows]
    assert rows
    for track, row in rows:
        options = ["--split", results["split"], "--track", track, "--json"]
        actual = run_json_command("score", "frozen/bundle", f"frozen/{row['file']}", *options)
        assert_matches(actual, {key: row[key] for key in ("metrics", "slices", "sizes", "confusion")})


@pytest.mark.parametrize(
    ("actual", "difference_count"),
    [
        ({"rows": [{"value": 0.5 + 1e-12, "added": 1}]}, 0),
        ({"rows": [{"value": 0.5001}]}, 1),
        ({"rows": [{"value": None}]}, 1),
        ({"rows": [{}]}, 1),
        ({"rows": []}, 1),
        ({"rows": [{"value": 0.5}] * 2}, 1),
    ],
)
def test_find_differences_allows_only_added_keys_and_rounding_errors(actual, difference_count):
    assert len(list(find_differences(actual, {"rows": [{"value": 0.5}]}))) == difference_count
