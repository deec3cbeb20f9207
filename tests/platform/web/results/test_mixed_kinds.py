"""A task with a track of each mixable kind: its pages, API responses and exports at each disclosure level."""

import csv
import io
import json
import random
import shutil
import zipfile
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from blindrun.cli import app
from blindrun.core.errors import RuleViolationError
from blindrun.export.snapshot import create_results_snapshot
from blindrun.models import Phase, Run, RunState, Split
from blindrun.services.runs.scoring import score_run
from blindrun.services.runs.ties import refresh_changed_ties
from blindrun.services.submissions.creation import PredictionsFile, submit
from blindrun.services.tasks.bundle_update import update_from_bundle
from blindrun.services.tasks.splits import replace_truth
from blindrun.services.teams.membership import create_team
from blindrun.storage import blobs
from tests.support.bundles import write_lines
from tests.support.results import publish_phase, release_phase

LABELS = ["insult", "threat", "<b>spam</b>"]
TRACKS = {
    "classes": {"kind": "classification", "labels": ["no", "yes"], "metrics": ["macro_f1", "accuracy"]},
    "categories": {"kind": "multilabel", "labels": LABELS},
    "offsets": {"kind": "spans"},
    "votes": {"kind": "soft", "labels": ["no", "yes"]},
    "severity": {"kind": "regression", "metrics": ["rmse", "pearson", "spearman", "mae"]},
}
CHART_TYPES = {"categories": "labels", "offsets": "spans", "votes": "reliability", "severity": "grid"}
ITEM_COUNTS = {"train": 20, "smoke": 20, "test": 240}
TEAMS = ["Owners", "Third", "Rivals"]  # best first on every track; the first two are not significantly different


def generate_lines(split, *, is_wrong=lambda index: False):
    """Yield the truth of `split` on each track. An item for which `is_wrong` holds gets unrelated targets."""
    for index in range(ITEM_COUNTS[split]):
        rng = random.Random(f"{split}-{index}")
        value = rng.uniform(-90_000, 50_000)
        if is_wrong(index):
            value, rng = -value, random.Random(index)
        start, probability = rng.randrange(10), rng.randint(1, 19) / 20
        targets = [
            {"label": rng.choice(["no", "yes"])},
            {"labels": [label for label in LABELS if rng.random() < 0.5]},
            {"spans": [[start, start + rng.randint(1, 10)]]},
            {"distribution": {"no": 1 - probability, "yes": probability}},
            {"value": value},
        ]
        for track, target in zip(TRACKS, targets, strict=True):
            yield {"id": f"{split}-{index}", "track": track, **target}


def get_item(line):
    index = int(line["id"].partition("-")[2])
    return {"id": line["id"], "lang": ("en", "de")[index % 2], "domain": ("news", "chat")[index // 2 % 2]}


def write_spec(root, tracks):
    tracks = [{"name": name, **track} for name, track in tracks.items()]
    (root / "task.yaml").write_text(json.dumps({"title": "Mixed", "tracks": tracks, "slices": ["lang", "lang,domain"]}))


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    root = tmp_path_factory.mktemp("mixed")
    write_spec(root, TRACKS)
    (root / "README.md").write_text("# Mixed\n")
    for split in ITEM_COUNTS:
        lines = [line | get_item(line) for line in generate_lines(split)]
        texts = {line["id"]: {"id": line["id"], "text": f"The text of the item {line['id']}."} for line in lines}
        if split == "train":
            write_lines(root / "train/train.jsonl", (line | texts[line["id"]] for line in lines))
        else:
            write_lines(root / f"splits/{split}/input/items.jsonl", texts.values())
            write_lines(root / f"splits/{split}/truth.jsonl", lines)
    return root


def score_waiting_runs():
    for run in Run.objects.filter(state=RunState.SCORING):
        score_run(run.pk)
    assert {(run.state, run.detail) for run in Run.objects.all()} == {(RunState.FINISHED, "")}
    refresh_changed_ties()


@pytest.fixture
def runs(scenario, tmp_path):
    """The scored run of each of TEAMS."""
    scenario.update_phase(accepts=Phase.Accepts.BOTH)
    Split.objects.update(inputs_downloadable=True)
    participants = [
        (scenario.owner, scenario.team, lambda index: index % 10 == 0),
        (
            scenario.non_member,
            create_team(scenario.non_member, scenario.task, name="Third"),
            lambda index: index % 10 == 0 or index == 8,
        ),
        (scenario.other_user, scenario.other_team, lambda index: index % 10 < 9),
    ]
    runs = []
    for user, team, is_wrong in participants:
        path = write_lines(tmp_path / f"{team.name}.jsonl", generate_lines("test", is_wrong=is_wrong))
        artifact = PredictionsFile(shutil.copyfile(path, tmp_path / "upload"), path.name)
        runs.append(submit(user, team, Phase.objects.get(), artifact).runs.get())
    score_waiting_runs()
    return runs


def check_level(client, runs, level, exact_results):
    """Read each track's pages and API responses, and compare what `level` shows with `exact_results`."""
    best, _, worst = runs

    def get(path, **query):
        response = client.get(path, query)
        assert response.status_code == 200, (path, query)
        return response

    results = {result["track"]: result for result in get(f"/api/runs/{best.pk}").json()["results"]}
    assert list(results) == ([] if level == "hidden" else list(TRACKS))
    for track in TRACKS:
        page, run_page = get("/tasks/yes-no/leaderboard/", track=track), get(f"/runs/{best.pk}/", track=track).text
        leaderboard = get("/api/tasks/yes-no/leaderboard", track=track).json()
        progress = get("/tasks/yes-no/leaderboard/progress/", track=track).context["progress"]
        assert leaderboard["level"] == level
        has_chart = level == "open" and track in CHART_TYPES
        assert ("run-chart" in run_page) == has_chart
        assert "<b>spam" not in run_page
        if level == "hidden":
            assert leaderboard["rows"] == progress.records == []
            continue
        result, metric = results[track], leaderboard["metric"]
        assert (result["chart"] and result["chart"]["type"]) == (CHART_TYPES[track] if has_chart else None)
        assert (f"{metric}, lang by domain" in run_page) == (level == "open")
        assert bool(result["slices"]) == (level != "live")
        assert [(row["team"], row["tied_with_first"]) for row in leaderboard["rows"][2:]] == [("Rivals", False)]
        assert [row["tied_with_first"] for row in leaderboard["rows"][:2]] == [True, True]
        assert page.text.count('stroke-width="8"') == len(TEAMS)  # the interval bars
        assert (f"Lower {metric} is better" in page.text) == (track in ("votes", "severity"))
        assert progress.records[-1].run != worst.pk

        estimate, exact = result["metrics"][metric], exact_results[track]["metrics"][metric]
        assert estimate["value"] == pytest.approx(exact["value"], rel=0.05 if level == "live" else 2e-4)
        assert estimate["low"] < estimate["value"] < estimate["high"]
        assert (estimate == exact) == (level == "open")

        comparison = get(f"/api/runs/{worst.pk}/compare/{best.pk}", track=track).json()
        verdict = comparison["metrics"][metric]
        assert (verdict["ahead"], verdict["distinguishable"]) == ("b", None if level == "live" else True)
        assert bool(comparison["mcnemar"]) == (level == "open" and track not in ("votes", "severity"))
        comparison_page = get(f"/runs/{worst.pk}/compare/", track=track, **{"with": best.pk}).text
        assert ("B is better" in comparison_page) == (level != "live")


def get_results(client, run):
    return {result["track"]: result for result in client.get(f"/api/runs/{run.pk}").json()["results"]}


def check_exports(scenario, client):
    response = client.get(f"/tasks/yes-no/organise/export/{scenario.phase.pk}/files/paper.zip")
    paper = zipfile.ZipFile(io.BytesIO(response.getvalue()))
    for track in TRACKS:
        rows = list(csv.DictReader(io.StringIO(paper.read(f"{track}-results.csv").decode("utf-8-sig"))))
        assert rows[-1]["team"] == "Rivals"
        for figure in ("ranking", "progress"):
            assert ElementTree.fromstring(paper.read(f"{track}-{figure}.svg")).findall(".//{*}circle")
        hardest = client.get("/tasks/yes-no/organise/hardest/", {"track": track}).text
        assert ("Hardest items are listed only" if track in ("votes", "severity") else "3 of 3") in hardest
    assert float(rows[-1]["pearson_low"]) < float(rows[-1]["pearson"]) < 0
    assert "Lower is better for rmse, mae." in paper.read("severity-results.tex").decode()

    with blobs.open_unzipped(create_results_snapshot(scenario.organiser, scenario.phase).archive) as directory:
        stored = json.loads((directory / "results.json").read_bytes())["tracks"]
        paths = [str(directory / row["file"]) for row in stored["severity"]]

        def run_command(command, *arguments):
            process = CliRunner().invoke(app, [command, str(directory / "bundle"), *arguments])
            assert process.exit_code == 0, process.output
            return process.stdout

        for track, result in json.loads(run_command("score", paths[0], "--json"))["tracks"].items():
            row = next(row for row in stored[track] if paths[0].endswith(row["file"]))
            assert (result["metrics"], result.get("chart")) == (row["metrics"], row.get("chart"))
        assert "Lower is better for cross_entropy, manhattan, js_divergence." in run_command("score", paths[0])
        report = run_command("compare", *paths, "--track", "severity")
        assert "rmse (lower is better)" in report
        assert "not significantly different from the best" in report
        assert "McNemar" not in report


def test_mixed_task_has_results_at_every_level(scenario, client, runs, bundle, tmp_path):
    client.force_login(scenario.organiser)
    exact_results = get_results(client, runs[0])
    check_exports(scenario, client)

    client.force_login(scenario.owner)
    check_level(client, runs, "hidden", exact_results)
    release_phase(scenario)
    check_level(client, runs, "live", exact_results)
    publish_phase(scenario, with_slices=True)
    check_level(client, runs, "published", exact_results)
    release_phase(scenario, retired=True)
    check_level(client, runs, "open", exact_results)
    rows = client.get("/api/tasks/yes-no/leaderboard", {"track": "severity", "sort": "-pearson"}).json()["rows"]
    assert [(row["team"], row["rank"]) for row in rows] == [("Rivals", 3), ("Third", 2), ("Owners", 1)]

    # A pushed bundle can change the ranking metric, but not a track's kind.
    pushed = shutil.copytree(bundle, tmp_path / "pushed")
    write_spec(pushed, TRACKS | {"severity": {"kind": "regression"}})
    update_from_bundle(scenario.organiser, scenario.task, pushed)
    score_waiting_runs()
    leaderboard = client.get("/api/tasks/yes-no/leaderboard", {"track": "severity"}).json()
    assert (leaderboard["metric"], [row["team"] for row in leaderboard["rows"]]) == ("pearson", TEAMS)
    write_spec(pushed, TRACKS | {"classes": TRACKS["classes"] | {"kind": "multilabel", "metrics": []}})
    for path in [pushed / "train/train.jsonl", *pushed.glob("splits/*/truth.jsonl")]:
        path.write_text(
            path.read_text().replace('"label": "no"', '"labels": ["no"]').replace('"label": "yes"', '"labels": ["yes"]')
        )
    with pytest.raises(RuleViolationError, match="changes the kind"):
        update_from_bundle(scenario.organiser, scenario.task, pushed)

    # The corrected truth is what the last team predicted.
    replace_truth(scenario.organiser, Split.objects.get(name="test"), tmp_path / "Rivals.jsonl")
    score_waiting_runs()
    for track in TRACKS:
        assert client.get("/api/tasks/yes-no/leaderboard", {"track": track}).json()["rows"][0]["team"] == "Rivals"
