import csv
import io
import json
import statistics
import subprocess

import pytest
from typer.testing import CliRunner

from blindrun.cli import app
from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.comparing import compare
from blindrun_tasks.scoring import load_truth
from blindrun_tasks.sources.corpora.sample import prepare_profiling_sample
from tests.support.live_site import BLINDRUN
from tests.tasks.bundles import load_test_truth


def get_summary(experiment, slice_name="all", metric=None):
    metric = metric or experiment["metrics"][0]
    return next(
        summary for summary in experiment["figures"] if (summary["metric"], summary["slice"]) == (metric, slice_name)
    )


def get_interval(summary):
    return {"value": summary["mean"], "low": summary["low"], "high": summary["high"]}


def test_single_run_matches_blindrun_score_and_compare(workspace):
    second_experiment = {"name": "b", "options": {"step": 7}, "reference": "a"}
    a, b = (
        workspace.write_plan({"name": "a"}, second_experiment, metrics=["F1", "roc_auc"], slices="lang")
        .run_plan()
        .values()
    )
    result = CliRunner().invoke(
        app, ["score", str(workspace.directory / "sample"), str(workspace.get_predictions_path(a)), "--json"]
    )
    scores = json.loads(result.stdout)
    for metric in ("f1", "roc_auc"):
        assert get_interval(get_summary(a, "all", metric)) == pytest.approx(scores["metrics"][metric])
        assert get_interval(get_summary(a, "lang=de", metric)) == pytest.approx(scores["slices"]["lang=de"][metric])
    by_language = [scores["slices"][f"lang={lang}"]["f1"]["value"] for lang in ("en", "de", "es")]
    assert get_summary(a, "mean")["mean"] == pytest.approx(statistics.mean(by_language))
    [pair] = compare(
        load_test_truth(workspace.directory / "sample"),
        [workspace.get_predictions_path(b), workspace.get_predictions_path(a)],
    ).pairs
    actual = [get_summary(b)[f"difference{side}"] for side in ("", "_low", "_high")]
    assert actual == pytest.approx(pair.differences["f1"][:3])


def test_mean_interval_narrows_only_for_uncorrelated_slices(workspace):
    def compute_width_ratio(experiment):
        widths = {summary["slice"]: summary["high"] - summary["low"] for summary in experiment["figures"]}
        return widths["mean"] / statistics.mean(widths[name] for name in experiment["slices"])

    same, unrelated = (
        workspace.write_plan({"name": "c", "system": "constant"}, {"name": "o"}, slices="lang").run_plan().values()
    )
    assert compute_width_ratio(same) == pytest.approx(1)
    assert compute_width_ratio(unrelated) < 0.9


def test_draws_create_different_splits_for_derived_datasets_too(workspace):
    rows = [f"{'so very ' * (n % 5)}{['red', 'blue'][n % 3 % 2]} thing {n},{n % 2}" for n in range(300)]
    (workspace.directory / "texts.csv").write_text("\n".join(["body,label", *rows]))
    (workspace.directory / "words.txt").write_text("red\nblue\n")
    datasets = {
        "plain": {"source": "table", "path": "texts.csv", "options": {"text": "body", "test-share": 0.5}},
        "bias": {"source": "bias", "from": "plain", "options": {"keywords": "./words.txt"}},
    }
    crossed = {"name": "crossed", "dataset": "plain", "metrics": "accuracy"}
    results = workspace.write_plan(
        crossed, {"name": "paired", "paired": True}, datasets=datasets, seeds=[0, 1], draws=[0, 1]
    ).run_plan()
    assert [(run["draw"], run["seed"]) for run in results["paired"]["runs"]] == [(0, 0), (1, 1)]
    biased, plain = get_summary(results["paired"], metric="bias_auc"), get_summary(results["crossed"])
    assert biased["low"] < biased["mean"] < biased["high"]
    assert biased["sd_seeds"] is None
    assert biased["sd_draws"] is None
    a, b, c, d = plain["values"]
    assert a != c
    assert plain["sd_runs"] == pytest.approx(statistics.stdev([a, b, c, d]))
    assert plain["sd_seeds"] == pytest.approx((((a - b) ** 2 + (c - d) ** 2) / 4) ** 0.5)
    assert plain["sd_draws"] == pytest.approx((((a - c) ** 2 + (b - d) ** 2) / 4) ** 0.5)


def test_bias_difference_on_small_subgroups_equals_that_of_compare(workspace):
    rows = [f"{'so very ' * (n % 5)}word{'abcdefghij'[n // 2 % 10]} thing {n},{n % 2}" for n in range(200)]
    (workspace.directory / "texts.csv").write_text("\n".join(["body,label", *rows]))
    (workspace.directory / "words.txt").write_text("\n".join(f"word{letter}" for letter in "abcdefghij"))
    plain, bias = workspace.directory / "plain", workspace.directory / "bias"
    for arguments in (
        ["table", workspace.directory / "texts.csv", "--text", "body", "--test-share", 0.5, "--seed", 1, "-o", plain],
        ["bias", plain, "--keywords", workspace.directory / "words.txt", "--min-class-size", 0, "-o", bias],
    ):
        subprocess.run([*BLINDRUN, "prepare", *map(str, arguments)], check=True)
    experiments = {"name": "a"}, {"name": "b", "options": {"step": 3}, "reference": "a"}
    a, b = workspace.write_plan(*experiments, datasets={"bias": {"bundle": "bias"}}).run_plan().values()
    with open_bundle(bias) as bundle:
        truth = load_truth(bundle.spec, bundle.split_dir("test"))
    expected = (
        compare(truth, [workspace.get_predictions_path(b), workspace.get_predictions_path(a)])
        .pairs[0]
        .differences["bias_auc"]
    )
    actual = get_summary(b, metric="bias_auc")
    assert actual["difference_low"] == pytest.approx(expected.low)
    assert actual["difference_high"] == pytest.approx(expected.high)


def test_zipped_profiling_bundle_is_compared_by_language(workspace):
    prepare_profiling_sample(workspace.directory / "authors.zip")
    experiments = {"name": "a"}, {"name": "b", "seeds": 1, "reference": "a", "train_size": 10}
    a, b = (
        workspace.write_plan(*experiments, datasets={"authors": {"bundle": "authors.zip"}}, slices="lang")
        .run_plan()
        .values()
    )
    assert workspace.pop_training_calls()[-2:] == [(1, 1, 10)] * 2
    assert get_summary(b, "mean")["mean"] == pytest.approx(get_summary(b)["mean"])
    assert get_summary(b, "mean")["difference"] == pytest.approx(1 - 2 * get_summary(a)["mean"])
    assert get_summary(b, "mean")["difference_low"] == pytest.approx(get_summary(b)["difference_low"], abs=0.02)


def test_report_shows_published_scores_and_escapes_user_text(workspace, capsys):
    definition = {
        "name": "=1+1|<b>",
        "note": "@x\n\x1b[a](b)",
        "published": {"en": 0.1, "DE": 0.2, "es": 0.6, "recall": 0.9},
    }
    [result] = workspace.write_plan(definition, metrics=["f1", "recall"], slices="lang").run_plan().values()
    assert get_summary(result, "mean")["published"] == pytest.approx(0.3)
    assert get_summary(result, "mean", "recall")["published"] == 0.9
    markdown = (workspace.output_directory / "results.md").read_text()
    assert markdown == capsys.readouterr().out
    assert f"{get_summary(result, 'lang=de')['mean']:.3f} (0.200)" in markdown
    assert r"- =1+1\|\<b\>: @x \[a\](b)" in markdown
    row = next(
        csv.DictReader((workspace.output_directory / "results.csv").read_text(encoding="utf-8-sig").splitlines())
    )
    assert row["experiment"] == "'=1+1|<b>"
    assert row["note"].startswith("'@x")
    assert row["published"] == "0.2"


def test_report_prints_on_ascii_terminal(workspace, monkeypatch):
    monkeypatch.setattr("sys.stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    workspace.write_plan({"name": "a", "note": "θ"}, {"name": "b", "note": None}).run_plan("--report")
    assert b"- a: ?" in terminal.buffer.getvalue()
    assert "- a: θ" in (workspace.output_directory / "results.md").read_text(encoding="utf-8")
