"""The `compare` command."""

import json

import pytest
from typer.testing import CliRunner

from blindrun.cli import app
from tests.tasks.bundles import generate_truth, write_lines, write_manual_bundle


@pytest.fixture
def run_compare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = generate_truth(100)
    write_manual_bundle(tmp_path / "task", lines, metrics=["accuracy"])
    for name, error_indices in {"good": range(10), "close": range(5, 17), "poor": range(50)}.items():
        predictions = [
            line | {"label": int(line["label"]) ^ (index in error_indices)} for index, line in enumerate(lines)
        ]
        write_lines(tmp_path / name, predictions)
    write_lines(tmp_path / "short", lines[1:])
    return lambda *arguments: CliRunner().invoke(app, ["compare", "task", *arguments])


def test_compare_ranks_runs_and_tests_first_against_others(run_compare):
    result = json.loads(run_compare("close", "good", "poor", "--json").stdout)
    ranking = [(run["name"], run["rank"], run["tied_with_best"]) for run in result["entries"]]
    assert ranking == [("close", 2, True), ("good", 1, True), ("poor", 3, False)]
    close_difference, poor_difference = (pair["differences"]["accuracy"] for pair in result["pairs"])
    assert close_difference["value"] == pytest.approx(-0.02)
    assert poor_difference["value"] == pytest.approx(0.38)
    assert poor_difference["p_value"] < 0.05 < close_difference["p_value"]
    assert result["pairs"][0]["mcnemar"]["only_b"] == 7


def test_json_keeps_keys_of_0_1_0(run_compare):
    result = json.loads(run_compare("good", "close", "--json").stdout)
    run, pair = result["entries"][0], result["pairs"][0]
    assert result.keys() >= {"track", "metric", "higher_is_better", "entries", "pairs"}
    assert run.keys() >= {"name", "rank", "score", "tied_with_best"}
    assert run["score"].keys() >= {"value", "low", "high"}
    assert pair.keys() >= {"a", "b", "differences", "mcnemar"}
    assert pair["differences"]["accuracy"].keys() >= {"value", "low", "high", "p_value"}
    assert pair["mcnemar"].keys() >= {"both_right", "only_a", "only_b", "both_wrong", "p_value", "applies"}


def test_text_output_has_tie_note_and_mcnemar_test(run_compare):
    lines = run_compare("good", "close").stdout.splitlines()
    assert lines[2].split()[:2] == ["2", "close"]
    assert lines[2].endswith("not significantly different from the best")
    assert lines[-1] == "Only A is correct on 7 items, and only B on 5. McNemar's test: p 0.774."


def test_errors_name_invalid_run_or_missing_argument(run_compare):
    assert str(run_compare("good", "short").exception).startswith("short: The predictions have 1 missing id")
    assert "two or more" in str(run_compare("good").exception)
