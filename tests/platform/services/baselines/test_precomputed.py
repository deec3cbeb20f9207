"""Precomputed results: their scoring, their replacement by sandboxed runs, and changes of the task."""

import csv
import io
import json
import shutil
import zipfile

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from blindrun.core.errors import RuleViolationError
from blindrun.export.paper import get_paper_file_builders
from blindrun.export.predictions import list_all_predictions
from blindrun.export.snapshot import create_results_snapshot
from blindrun.models import BaselineRequest, Phase, PrecomputedResult, Run, Submission
from blindrun.queries.leaderboard import load_leaderboard
from blindrun.services.baselines.progress import get_baseline_progress
from blindrun.services.baselines.submission import request_baselines, submit_baseline
from blindrun.services.moderation.archived_runs import run_archived_submissions
from blindrun.services.tasks.bundle_update import update_from_bundle
from blindrun.services.tasks.downloads import open_permitted_bundle
from blindrun.services.tasks.phases import delete_phase, save_phase
from blindrun.services.tasks.splits import add_test_set, replace_truth
from blindrun.storage import blobs
from blindrun.storage.blob_references import get_required_digests
from blindrun_runners.job import ExitStatus
from tests.support.bundles import format_predictions, generate_items, write_lines
from tests.support.precomputed import add_predictions, score_queued_runs, update_spec
from tests.support.results import create_results_version

BASELINES = ["constant", {"name": "Mine", "system": "ngram-stack", "options": {"seed": "3"}}]
INITIAL_ROWS = {"Mine": (0.9, True), "constant": (0.5, True)}


@pytest.fixture
def root(bundle, tmp_path):
    """The scenario's bundle with predictions of BASELINES."""
    root = shutil.copytree(bundle, tmp_path / "bundle")
    update_spec(root, baselines=BASELINES)
    add_predictions(root, "constant", error_count=200)
    add_predictions(root, "Mine", error_count=40)
    return root


@pytest.fixture
def push(scenario, root):
    """A function that pushes a bundle, by default `root`, scores the queued runs and returns the changes."""

    def push_bundle(path=root):
        changes = update_from_bundle(scenario.organiser, scenario.task, path)
        scenario.phase = Phase.objects.get(pk=scenario.phase.pk)
        score_queued_runs()
        return " ".join(changes)

    return push_bundle


def get_rows(scenario, phase=None):
    """Return the accuracy of each team on the organiser's leaderboard, and whether its row is precomputed."""
    phase = Phase.objects.get(pk=(phase or scenario.phase).pk)
    rows = load_leaderboard(scenario.organiser, phase, phase.task.tracks.get()).load_rows()
    return {row.team: (pytest.approx(row.metrics["accuracy"].value), row.precomputed) for row in rows}


def get_progress(scenario):
    return get_baseline_progress(scenario.phase)[1]


def test_request_only_queues_scoring_in_a_constant_number_of_queries(scenario, root):
    query_counts = []
    for names in (["a", "b"], [f"b{index}" for index in range(17)]):
        shutil.rmtree(root / "baselines")
        update_spec(root, baselines=[{"name": name, "system": "constant"} for name in names])
        update_from_bundle(scenario.organiser, scenario.task, root)
        for name in names:
            add_predictions(root, name)
        with CaptureQueriesContext(connection) as queries:
            update_from_bundle(scenario.organiser, scenario.task, root)
        query_counts.append(sum("FOR NO KEY UPDATE" not in query["sql"] for query in queries))  # a push locks each team
        assert list(Run.objects.values_list("state", flat=True)) == ["scoring"] * len(names)
    assert query_counts[0] == query_counts[1]


def test_repeated_push_and_pull_keep_the_runs_and_participants_get_no_predictions(scenario, push):
    assert "Scoring 2 precomputed results." in push()
    assert get_rows(scenario) == INITIAL_ROWS
    run_ids = list(Run.objects.values_list("id", flat=True))
    with open_permitted_bundle(scenario.organiser, scenario.task) as pulled:
        assert "precomputed" not in push(pulled)
    assert list(Run.objects.values_list("id", flat=True)) == run_ids
    with open_permitted_bundle(scenario.owner, scenario.task) as pulled:
        assert not (pulled / "baselines").exists()


@pytest.mark.parametrize("change", ["options", "inputs", "train"])
def test_mismatch_removes_the_row_and_tells_the_organiser(scenario, push, root, client, change):
    push()
    original = shutil.copytree(root, root.with_name("original"))
    if change == "options":
        update_spec(root, baselines=["constant", BASELINES[1] | {"options": {"seed": "4"}}])
    else:
        path = root / ("train/train.jsonl" if change == "train" else "splits/test/input/items.jsonl")
        path.write_text(path.read_text().replace(" 7", " seven"))
    reason = "other values of the options" if change == "options" else "other training data or inputs"
    assert reason in push()
    assert get_rows(scenario) == ({"constant": (0.5, True)} if change == "options" else {})
    client.force_login(scenario.organiser)
    assert reason in client.get("/tasks/yes-no/organise/baselines/").text
    assert reason in client.get("/api/tasks/yes-no/baselines").json()["baselines"][1]["precomputed_problem"]
    assert set(PrecomputedResult.objects.values_list("predictions", flat=True)) <= get_required_digests()
    push(original)
    assert get_rows(scenario) == INITIAL_ROWS


def test_new_or_removed_predictions_update_the_rows(scenario, push, root):
    push()
    add_predictions(root, "Mine", error_count=20)
    shutil.rmtree(root / "baselines/constant")
    assert "Removed 2 precomputed results. Scoring 1 precomputed result." in push()
    assert get_rows(scenario) == {"Mine": (0.95, True)}


def test_push_without_the_split_keeps_its_rows_unless_the_options_change(scenario, push, root):
    push()
    shutil.rmtree(root / "baselines")
    shutil.rmtree(root / "splits/test")
    update_spec(root, splits=["smoke"], baselines=["constant", BASELINES[1] | {"options": {}}])
    push()
    assert get_rows(scenario) == {"constant": (0.5, True)}


def test_invalid_predictions_get_no_row_and_an_explanation(scenario, push, root):
    add_predictions(root, "Mine", content='{"id": "absent", "label": "yes"}\n')
    push()
    assert list(get_rows(scenario)) == ["constant"]
    assert "invalid output" in get_progress(scenario).precomputed_problem
    assert not get_progress(scenario).precomputed


def test_truth_correction_rescores_the_rows(scenario, push, tmp_path):
    push()
    (path := tmp_path / "truth.jsonl").write_text(format_predictions("test", error_count=40))
    replace_truth(scenario.organiser, scenario.phase.split, path)
    score_queued_runs()
    assert get_rows(scenario) == {"Mine": (1, True), "constant": (0.6, True)}


def test_rows_follow_added_test_sets_and_phases_and_block_no_change(scenario, push, root):
    push()
    later = save_phase(scenario.organiser, scenario.task, name="Later", split=scenario.phase.split)
    score_queued_runs()
    assert get_rows(scenario, later) == INITIAL_ROWS

    items = [item | {"text": f"another sentence, number {index}"} for index, item in enumerate(generate_items("test"))]
    write_lines(root / "splits/test/input/items.jsonl", [{"id": item["id"], "text": item["text"]} for item in items])
    add_predictions(root, "Mine", error_count=100)
    split, notices = add_test_set(scenario.organiser, scenario.task, root, name="second")
    assert "predictions of constant for second will not be scored" in " ".join(notices)
    save_phase(scenario.organiser, scenario.task, later, split=split)
    score_queued_runs()
    assert get_rows(scenario, later) == {"Mine": (0.75, True)}
    delete_phase(scenario.organiser, later)
    assert get_rows(scenario) == INITIAL_ROWS


def test_phase_with_a_results_version_is_not_deleted(scenario, push):
    push()
    create_results_version(scenario)
    with pytest.raises(RuleViolationError, match="has a citable results version"):
        delete_phase(scenario.organiser, scenario.phase)
    assert get_rows(scenario) == INITIAL_ROWS


def test_row_stays_until_the_sandboxed_run_has_a_score(scenario, push, root, archive):
    push()
    baseline = scenario.task.spec.baselines[1]
    assert (get_progress(scenario).status, get_progress(scenario).is_due) == ("not run", True)
    submit_baseline(scenario.organiser, scenario.phase, baseline, archive)
    scenario.process_submission(ending=ExitStatus.CRASHED, exit_code=1)
    assert get_rows(scenario) == INITIAL_ROWS

    submit_baseline(scenario.organiser, scenario.phase, baseline, archive)
    scenario.process_next_run()
    add_predictions(root, "Mine", error_count=20)  # so its precomputed submission is newer than the sandboxed one
    push()
    assert (get_rows(scenario)["Mine"], get_progress(scenario).precomputed) == ((0.95, True), True)
    scenario.process_next_run(error_count=80)
    assert (get_rows(scenario)["Mine"], get_progress(scenario).precomputed) == ((0.8, False), False)

    later = save_phase(scenario.organiser, scenario.task, name="Later", split=scenario.phase.split)
    score_queued_runs()
    run_archived_submissions(scenario.organiser, later, source=scenario.phase)
    scenario.process_next_run(error_count=80)
    assert get_rows(scenario, later) == {"Mine": (0.8, False), "constant": (0.5, True)}

    update_spec(root, baselines=["constant", BASELINES[1] | {"options": {"seed": "4"}}])
    add_predictions(root, "Mine", error_count=4)
    push()
    assert get_rows(scenario)["Mine"] == (0.99, True)


def test_one_baseline_is_requested_by_page_or_api(scenario, push, client):
    push()
    client.force_login(scenario.organiser)
    client.post(f"/tasks/yes-no/organise/phases/{scenario.phase.pk}/run-baselines/mine/")
    assert list(BaselineRequest.objects.values_list("name", flat=True)) == ["Mine"]
    BaselineRequest.objects.all().delete()
    baselines = client.post("/api/tasks/yes-no/baselines?names=constant").json()["baselines"]
    assert [(item["status"], item["precomputed"]) for item in baselines] == [("preparing", True), ("not run", True)]
    with pytest.raises(RuleViolationError, match=r"no baseline 'absent'\. Its baselines: 'constant', 'Mine'"):
        request_baselines(scenario.organiser, scenario.phase, names=["absent"])


def test_training_stage_serves_both_runs_and_later_phases(scenario, push, archive):
    push()
    baseline = scenario.task.spec.baselines[1]

    def submit_stages(phase=scenario.phase):
        return submit_baseline(scenario.organiser, phase, baseline, archive, training_stage=True)

    submit_stages()
    assert (get_progress(scenario).status, get_progress(scenario).detail) == ("queued", "Training")
    scenario.process_next_run(ending=ExitStatus.OUT_OF_MEMORY)
    assert (get_progress(scenario).status, get_progress(scenario).is_due) == ("out of memory", True)

    submission = submit_stages()
    assert submit_stages() == submission
    training_run = scenario.process_next_run()
    scenario.process_submission(error_count=80)
    assert [run.parent for run in submission.runs.all()] == [training_run] * 2
    assert get_rows(scenario)["Mine"] == (0.8, False)
    later = save_phase(scenario.organiser, scenario.task, name="Later", split=scenario.phase.split)
    assert submit_stages(later).parent == submission.parent
    assert Submission.objects.filter(kind="training").count() == 2


def test_exports_and_snapshot_mark_precomputed_rows(scenario, push):
    push()
    scenario.submit()
    scenario.process_submission()
    files = get_paper_file_builders(scenario.organiser, scenario.phase)
    members = list_all_predictions(scenario.organiser, scenario.phase)
    for table in (files["main-results.csv"](), members["runs.csv"]):
        flags = {row["team"]: row["precomputed"] for row in csv.DictReader(io.StringIO(table.decode("utf-8-sig")))}
        assert flags == {"Owners": "False", "Mine": "True", "constant": "True"}
    for name in ("main-results.tex", "main-ranking.svg"):
        assert "Mine (baseline, precomputed)" in files[name]().decode()
    snapshot = create_results_snapshot(scenario.organiser, scenario.phase)
    with blobs.open_blob(snapshot.archive) as stream, zipfile.ZipFile(stream) as archive:
        owners, mine, _ = json.loads(archive.read("results.json"))["tracks"]["main"]
        assert mine["file"] in archive.namelist()
    assert (owners["precomputed"], owners["manifest"]) == (False, None)
    assert (mine["precomputed"], mine["manifest"]["seed"]) == (True, 7)
