"""Replacing the truth, adding and retiring splits, and pushing a bundle to an existing task."""

import json
import shutil
import zipfile
from datetime import timedelta

import pytest
import yaml
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from blindrun.core.errors import RuleViolationError
from blindrun.models import Attempt, LeaderboardEntry, Run, RunState
from blindrun.services.moderation.archived_runs import run_archived_submissions
from blindrun.services.moderation.runs import stop_run
from blindrun.services.runs import scoring
from blindrun.services.runs.scoring import score_run
from blindrun.services.submissions.creation import PredictionsFile, submit
from blindrun.services.tasks import downloads, splits
from blindrun.services.tasks.bundle_update import update_from_bundle
from blindrun.services.tasks.bundles import write_task_bundle
from blindrun.services.tasks.creation import create_task
from blindrun.services.tasks.disclosure import retire_split
from blindrun.services.tasks.phases import save_phase
from blindrun.services.teams.membership import create_team
from blindrun.services.teams.quota import get_remaining_quota
from blindrun.services.workers import leases
from blindrun_tasks.errors import InputError
from tests.support import bundles
from tests.support.downloads import read_download
from tests.support.scenario import WORKER_CAPABILITIES


def write_truth_file(directory, error_count):
    (directory / "truth.jsonl").write_text(bundles.format_predictions("test", error_count=error_count))
    return directory / "truth.jsonl"


def score_pending_runs():
    for run in Run.objects.filter(state=RunState.SCORING):
        scoring.score_run(run.pk)


def list_accuracies():
    return [entry.score.metrics["accuracy"]["value"] for entry in LeaderboardEntry.objects.order_by("run")]


@pytest.fixture
def bundle_copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "copy")


def test_replace_truth_rescores_finished_and_active_runs(scenario, tmp_path):
    scenario.submit()
    scenario.process_submission(error_count=40)
    scenario.submit_as_other_team()
    scenario.process_next_run()
    in_flight, remaining_quota = scenario.claim_run(), get_remaining_quota(scenario.team, scenario.phase)

    summary = splits.replace_truth(scenario.organiser, scenario.phase.split, write_truth_file(tmp_path, 40))
    assert "40 labels changed" in summary
    assert list_accuracies() == []
    scenario.report_attempt(in_flight)
    score_pending_runs()
    assert list_accuracies() == [1.0, 0.9]
    assert Attempt.objects.count() == 4
    assert scenario.claim_run() is None
    assert get_remaining_quota(scenario.team, scenario.phase) == remaining_quota
    assert "lang=sq" in LeaderboardEntry.objects.first().score.detail.data["slices"]

    splits.replace_truth(scenario.organiser, scenario.phase.split, write_truth_file(tmp_path, 0))
    score_pending_runs()
    assert list_accuracies() == [0.9, 1.0]


def test_replace_truth_query_count_is_independent_of_run_count(scenario, tmp_path):
    query_counts = []
    for error_count in (1, 2):
        for _ in range(error_count):
            scenario.submit()
            scenario.process_submission()
        with CaptureQueriesContext(connection) as captured:
            splits.replace_truth(
                scenario.organiser, scenario.task.splits.get(name="test"), write_truth_file(tmp_path, error_count)
            )
        query_counts.append(len(captured))
        score_pending_runs()
    assert query_counts[0] == query_counts[1]


def test_replace_truth_accepts_downloaded_truth_zip(scenario, tmp_path):
    (tmp_path / "old.zip").write_bytes(
        read_download(downloads.open_split_truth(scenario.organiser, scenario.phase.split))
    )
    splits.replace_truth(scenario.organiser, scenario.phase.split, write_truth_file(tmp_path, 3))
    assert "3 labels changed" in splits.replace_truth(scenario.organiser, scenario.phase.split, tmp_path / "old.zip")


def test_replacing_smoke_truth_starts_no_container(scenario, tmp_path):
    scenario.submit()
    scenario.process_submission()
    (tmp_path / "smoke.jsonl").write_text(bundles.format_predictions("smoke", error_count=1))
    splits.replace_truth(scenario.organiser, scenario.task.splits.get(name="smoke"), tmp_path / "smoke.jsonl")
    score_pending_runs()
    assert scenario.claim_run() is None


def test_split_is_retired_only_after_its_phases_end_and_with_its_typed_name(scenario):
    split, past = scenario.phase.split, timezone.now() - timedelta(minutes=5)
    scenario.submit()
    for closes_at, grace_minutes, message in [
        (None, 0, "still accepts"),
        (past, 10, "still accepts"),
        (past, 0, "active runs"),
    ]:
        scenario.update_phase(closes_at=closes_at, grace_minutes=grace_minutes)
        with pytest.raises(RuleViolationError, match=message):
            retire_split(scenario.organiser, split, confirmation="test")
    scenario.process_submission()
    with pytest.raises(RuleViolationError, match="expected “test”, got “yes”"):
        retire_split(scenario.organiser, split, confirmation="yes")
    retire_split(scenario.organiser, split, confirmation="test")
    assert scenario.task.splits.get(name="test").retired
    with pytest.raises(RuleViolationError, match="cannot reopen"):
        save_phase(scenario.organiser, scenario.task, scenario.phase, closes_at=None)


def test_archived_submissions_run_once_on_a_new_test_set(scenario, bundle_copy):
    scenario.submit()
    scenario.process_submission()
    split, _ = splits.add_test_set(scenario.organiser, scenario.task, bundle_copy, name="later")
    later_phase = save_phase(scenario.organiser, scenario.task, name="Later", split=split)
    results = [run_archived_submissions(scenario.organiser, later_phase, source=scenario.phase) for _ in range(2)]
    assert [result.queued_count for result in results] == [1, 0]
    assert scenario.process_next_run().revision == split.revision
    assert later_phase.leaderboard_entries.get().team == scenario.team
    assert get_remaining_quota(scenario.team, later_phase) == later_phase.quota


def test_new_test_set_is_checked_against_task_training_data(scenario, bundle_copy):
    (bundle_copy / "train" / "train.jsonl").write_text("")
    training_rows = list(bundles.generate_items("train"))
    bundles.write_lines(
        bundle_copy / "splits/test/input/items.jsonl", ({"id": row["id"], "text": row["text"]} for row in training_rows)
    )
    bundles.write_lines(
        bundle_copy / "splits/test/truth.jsonl", ({"id": row["id"], "label": row["label"]} for row in training_rows)
    )
    with pytest.raises(InputError, match="train/ also has 20 texts"):
        splits.add_test_set(scenario.organiser, scenario.task, bundle_copy, name="later")


def test_pushed_bundle_updates_task(scenario, bundle_copy):
    scenario.submit()
    scenario.process_submission()
    assert update_from_bundle(scenario.organiser, scenario.task, bundle_copy) == []
    spec = json.loads((bundle_copy / "task.yaml").read_text())
    (bundle_copy / "task.yaml").write_text(
        json.dumps(spec | {"limits": {"time_s": 5}, "splits": ["smoke", "test", "more"]})
    )
    shutil.copytree(bundle_copy / "splits" / "test", bundle_copy / "splits" / "more")
    write_truth_file(bundle_copy / "splits" / "test", 4)
    summary = " ".join(update_from_bundle(scenario.organiser, scenario.task, bundle_copy))
    score_pending_runs()
    for expected in ("the limits", "4 labels changed", "1 run", "“more”"):
        assert expected in summary
    assert list_accuracies() == [0.99]
    assert scenario.task.spec.limits.time_s == 5
    assert scenario.task.splits.count() == 3


def test_push_rejects_changed_inputs_once_runs_exist(scenario, bundle, bundle_copy):
    path = bundle_copy / "splits/test/input/items.jsonl"
    path.write_text(path.read_text().replace('"text": "yes', '"text": "yes!'))
    assert update_from_bundle(scenario.organiser, scenario.task, bundle_copy)
    scenario.submit()
    with pytest.raises(RuleViolationError, match="inputs"):
        update_from_bundle(scenario.organiser, scenario.task, bundle)


def test_updated_evaluator_rescores_stored_predictions(scenario, tmp_path):
    task = create_task(
        scenario.organiser,
        bundles.write_evaluator_bundle(tmp_path / "old", "tira"),
        published=True,
        approves_teams=False,
    )[0]
    team, phase = create_team(scenario.owner, task, name="Owners"), task.phases.get()
    task.phases.update(accepts="both")
    phase.refresh_from_db()
    (tmp_path / "answers.txt").write_text("a\n")
    run = submit(scenario.owner, team, phase, PredictionsFile(tmp_path / "answers.txt", "answers.txt")).runs.get()
    Run.objects.filter(pk=run.pk).update(state=RunState.FAILED, cause="evaluator_fault", scoring_due_at=None)
    fixed_bundle = bundles.write_evaluator_bundle(tmp_path / "new", "tira", script="fixed")
    assert "Updated the evaluator." in update_from_bundle(scenario.organiser, task, fixed_bundle)
    score_pending_runs()
    scenario.worker.is_evaluator = True
    assert leases.claim_run(scenario.worker, WORKER_CAPABILITIES).assignment.run == run.pk
    assert task.evaluator.command == "fixed"


def test_pushing_an_old_bundle_does_not_undo_a_corrected_truth(scenario, bundle, tmp_path):
    splits.replace_truth(scenario.organiser, scenario.phase.split, write_truth_file(tmp_path, 40))
    with pytest.raises(RuleViolationError, match="corrected on the site"):
        update_from_bundle(scenario.organiser, scenario.task, bundle)


@pytest.mark.parametrize("last_is_scored", [True, False])
def test_rescoring_does_not_temporarily_rank_earlier_run(scenario, tmp_path, last_is_scored):
    earlier, last = ((scenario.submit(), scenario.process_submission())[1] for _ in range(2))
    splits.replace_truth(scenario.organiser, scenario.phase.split, write_truth_file(tmp_path, 40))
    score_run(earlier.pk)
    assert not LeaderboardEntry.objects.exists()
    if last_is_scored:
        score_run(last.pk)
    else:
        stop_run(scenario.organiser, last)
    assert LeaderboardEntry.objects.get().run == (last if last_is_scored else earlier)


def test_push_applies_edits_to_pulled_bundle(scenario, tmp_path):
    write_task_bundle(
        scenario.task, list(scenario.task.splits.all()), pulled := tmp_path / "pulled", with_evaluator=True
    )
    assert update_from_bundle(scenario.organiser, scenario.task, pulled) == []
    edited = yaml.safe_load((pulled / "task.yaml").read_text()) | {"metrics": ["recall"]}
    (pulled / "task.yaml").write_text(yaml.safe_dump(edited))
    update_from_bundle(scenario.organiser, scenario.task, pulled)
    assert scenario.task.tracks.get().metrics == ["recall"]


def test_push_ignores_differences_in_zip_compression(scenario, bundle_copy, monkeypatch):
    scenario.submit()
    monkeypatch.setattr(zipfile, "ZIP_DEFLATED", zipfile.ZIP_STORED)
    assert update_from_bundle(scenario.organiser, scenario.task, bundle_copy) == []


def test_run_scored_during_push_gets_new_metrics(scenario, bundle_copy, monkeypatch):
    scenario.submit()
    scenario.process_next_run()
    scenario.report_attempt(scenario.claim_run())
    (bundle_copy / "task.yaml").write_text(
        json.dumps(json.loads((bundle_copy / "task.yaml").read_text()) | {"metrics": ["recall"]})
    )

    def score_while_pushed(*arguments, **options):
        monkeypatch.undo()
        update_from_bundle(scenario.organiser, scenario.task, bundle_copy)
        return scoring.run_with_truth(*arguments, **options)

    monkeypatch.setattr(scoring, "run_with_truth", score_while_pushed)
    score_pending_runs()
    score_pending_runs()
    assert list(LeaderboardEntry.objects.get().score.metrics) == ["recall"]


def test_truth_preview_applies_once_to_its_split_and_truth(scenario, tmp_path):
    organiser, split = scenario.organiser, scenario.phase.split
    first, second = (splits.preview_truth(organiser, split, write_truth_file(tmp_path, count)) for count in (3, 60))
    assert (second.changes.label_count, len(second.changes.examples)) == (60, 50)
    with pytest.raises(RuleViolationError, match="not of this split"):
        splits.apply_truth_preview(organiser, scenario.task.splits.get(name="smoke"), first.token)
    assert "Replaced" in splits.apply_truth_preview(organiser, split, first.token)
    assert "already replaced" in splits.apply_truth_preview(organiser, split, first.token)
    with pytest.raises(RuleViolationError, match="changed since this preview"):
        splits.apply_truth_preview(organiser, split, second.token)
