"""Deadlines, the grace period, and uploads of pending images."""

import hashlib
import io
from datetime import UTC, datetime, timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from blindrun.access.visibility import get_status_label
from blindrun.core.errors import RuleViolationError
from blindrun.models import DeadlineExtension, FailureCause, Image, LeaderboardEntry, Phase, Run, RunState, Submission
from blindrun.services.images import uploads
from blindrun.services.images.registration import PendingImage, add_image
from blindrun.services.moderation.runs import rerun_submission
from blindrun.services.moderation.teams import extend_deadline
from blindrun.services.runs import scoring
from blindrun.services.submissions.creation import PredictionsFile, cancel_submission, submit
from blindrun.services.sweeper import sweep_overdue_work
from blindrun.services.teams.quota import get_remaining_quota
from blindrun_runners.job import ExitStatus
from blindrun_tasks.errors import PredictionError
from tests.support import bundles
from tests.support.images import write_busybox_archive

MINUTE = timedelta(minutes=1)


@pytest.fixture(autouse=True)
def deadline_in_a_minute(scenario):
    scenario.update_phase(closes_at=timezone.now() + MINUTE, grace_minutes=60)


@pytest.fixture
def archive_bytes(tmp_path):
    return write_busybox_archive(tmp_path / "new.tar", files={"new": "file"}).read_bytes()


def create_pending_image(archive_bytes):
    return PendingImage(hashlib.sha256(archive_bytes).hexdigest(), len(archive_bytes))


def advance_time(scenario, minutes):
    """Simulate the passing of `minutes` by moving deadlines and submission times into the past."""
    elapsed = minutes * MINUTE
    Phase.objects.update(closes_at=F("closes_at") - elapsed)
    Run.objects.update(upload_due_at=F("upload_due_at") - elapsed)
    Submission.objects.update(entered_at=F("entered_at") - elapsed)
    scenario.phase.refresh_from_db()


def upload_chunk(scenario, image, offset, chunk):
    return uploads.receive_bytes(scenario.owner, Image.objects.get(pk=image.pk), offset, io.BytesIO(chunk))


def test_rejection_shows_deadline_in_phase_time_zone(scenario):
    scenario.update_phase(closes_at=datetime(2020, 3, 2, 11, 59, 59, tzinfo=UTC))
    with pytest.raises(RuleViolationError, match="closed at 2020-03-01 23:59:59 Anywhere on Earth"):
        scenario.submit()


def test_pending_upload_resumes_in_grace_period(scenario, archive_bytes):
    submission = scenario.submit(create_pending_image(archive_bytes))
    assert get_status_label(Run.objects.get()) == "uploading"
    assert scenario.claim_run() is None
    advance_time(scenario, 30)
    upload_chunk(scenario, submission.image, 0, archive_bytes[:1000])
    upload_chunk(scenario, submission.image, 500, b"a repeated part changes nothing")
    assert uploads.count_received_bytes(submission.image) == 1000
    assert upload_chunk(scenario, submission.image, 1000, archive_bytes[1000:] + b"surplus").is_ready
    assert scenario.process_submission().state == RunState.FINISHED
    assert not LeaderboardEntry.objects.get().late


def test_upload_after_grace_period_fails_and_is_refunded(scenario, archive_bytes):
    image = scenario.submit(create_pending_image(archive_bytes)).image
    upload_chunk(scenario, image, 0, archive_bytes[:1000])
    advance_time(scenario, 62)
    with pytest.raises(RuleViolationError, match="upload deadline has passed"):
        upload_chunk(scenario, image, 1000, archive_bytes[1000:])
    sweep_overdue_work()
    assert Run.objects.get().cause == FailureCause.UPLOAD_MISSED
    assert get_remaining_quota(scenario.team, scenario.phase) == 10
    assert uploads.count_received_bytes(image) == 0


def test_direct_upload_does_not_start_overdue_run(scenario, archive_bytes, tmp_path):
    scenario.submit(create_pending_image(archive_bytes))
    advance_time(scenario, 62)
    add_image(scenario.owner, scenario.team, tmp_path / "new.tar")
    assert scenario.claim_run() is None


def test_upload_with_wrong_digest_is_rejected(scenario, archive_bytes):
    image = scenario.submit(create_pending_image(archive_bytes)).image
    with pytest.raises(RuleViolationError, match="does not match the registered digest"):
        upload_chunk(scenario, image, 0, archive_bytes[:-1] + b"x")
    assert Run.objects.get().cause == FailureCause.INVALID_IMAGE
    assert get_remaining_quota(scenario.team, scenario.phase) == 10
    scenario.submit(create_pending_image(archive_bytes))
    assert upload_chunk(scenario, image, 0, archive_bytes).is_ready


def test_digest_of_other_team_grants_no_image(scenario, archive_bytes, tmp_path):
    add_image(scenario.other_user, scenario.other_team, tmp_path / "new.tar")
    assert not scenario.submit(create_pending_image(archive_bytes)).image.is_ready
    assert scenario.claim_run() is None


def test_upload_for_cancelled_submission_is_rejected(scenario, archive_bytes):
    submission = scenario.submit(create_pending_image(archive_bytes))
    cancel_submission(scenario.owner, submission)
    with pytest.raises(RuleViolationError, match="cancelled"):
        upload_chunk(scenario, submission.image, 0, archive_bytes)


def test_failed_smoke_run_allows_one_resubmission_with_original_time(scenario, archive_bytes):
    first = scenario.submit(command="wrong")
    scenario.process_next_run(ending=ExitStatus.CRASHED)
    advance_time(scenario, 30)
    first.refresh_from_db()
    with pytest.raises(RuleViolationError, match="closed"):
        scenario.submit(create_pending_image(archive_bytes))
    second = scenario.submit(command="right")
    assert second.entered_at == first.entered_at
    assert second.replaces == first
    assert not second.late
    with pytest.raises(RuleViolationError, match="closed"):
        scenario.submit(command="second resubmission")
    scenario.process_next_run(ending=ExitStatus.CRASHED)
    advance_time(scenario, 32)
    with pytest.raises(RuleViolationError, match="closed"):
        scenario.submit(command="too late")


def test_failed_hidden_run_allows_no_resubmission(scenario):
    scenario.submit()
    scenario.process_submission(ending=ExitStatus.CRASHED)
    advance_time(scenario, 30)
    with pytest.raises(RuleViolationError, match="closed"):
        scenario.submit()


def test_extension_applies_to_one_team_and_late_submission_keeps_ranked_entry(scenario):
    advance_time(scenario, 100)
    extension = DeadlineExtension.objects.create(
        team=scenario.team, phase=scenario.phase, closes_at=timezone.now() + MINUTE
    )
    with pytest.raises(RuleViolationError, match="closed"):
        scenario.submit_as_other_team()
    on_time = scenario.submit()
    scenario.process_submission()
    extension.closes_at, extension.admits_late = None, True
    extension.save()
    late = scenario.submit()
    scenario.process_submission()
    assert {(entry.submission, entry.late) for entry in LeaderboardEntry.objects.all()} == {
        (on_time, False),
        (late, True),
    }


def test_phase_accepts_only_configured_submission_kinds(scenario, tmp_path):
    (path := tmp_path / "upload").write_text(bundles.format_predictions("test", error_count=40))
    with pytest.raises(RuleViolationError, match="accepts only code and Docker images"):
        scenario.submit(PredictionsFile(path, "mine.jsonl"))
    scenario.update_phase(accepts=Phase.Accepts.PREDICTIONS)
    with pytest.raises(RuleViolationError, match="accepts only prediction files"):
        scenario.submit()
    run = scenario.submit(PredictionsFile(path, "../../mine.jsonl")).runs.get()
    scoring.score_run(run.pk)
    assert run.scores.get().metrics["accuracy"]["value"] == pytest.approx(0.9)
    assert run.submission.predictions_name == "mine.jsonl"
    assert get_remaining_quota(scenario.team, scenario.phase) == 9


def test_upload_reports_id_errors_only_if_inputs_are_shared(scenario, tmp_path):
    scenario.update_phase(accepts=Phase.Accepts.BOTH)
    (path := tmp_path / "upload").write_text("id,label\nstray,yes\n")
    run = scenario.submit(PredictionsFile(path, "mine.csv")).runs.get()
    scoring.score_run(run.pk)
    assert get_status_label(Run.objects.get()) == "invalid output"
    scenario.task.splits.update(inputs_downloadable=True)
    with pytest.raises(PredictionError, match="400 missing ids"):
        submit(scenario.owner, scenario.team, Phase.objects.get(), PredictionsFile(path, "mine.csv"))
    assert Submission.objects.count() == 1


def test_resubmission_rejects_parent_submitted_after_deadline(scenario):
    scenario.submit()
    scenario.process_next_run(ending=ExitStatus.CRASHED)
    advance_time(scenario, 30)
    practice = Phase.objects.create(task=scenario.task, name="Practice", split=scenario.phase.split)
    stage = submit(scenario.owner, scenario.team, practice, scenario.image, command="run", training=True)
    with pytest.raises(RuleViolationError, match="submitted after the deadline"):
        scenario.submit(parent=stage.pk)


def test_extension_on_retired_split_is_rejected(scenario):
    scenario.task.splits.update(retired=True)
    with pytest.raises(RuleViolationError, match="retired"):
        extend_deadline(
            scenario.organiser,
            scenario.team,
            Phase.objects.get(),
            closes_at=timezone.now() + 9 * MINUTE,
            admits_late=False,
        )


def test_rerun_is_rejected_if_parent_image_was_not_uploaded(scenario, archive_bytes):
    child = scenario.submit(parent=scenario.submit(create_pending_image(archive_bytes), training=True).pk)
    advance_time(scenario, 62)
    sweep_overdue_work()
    with pytest.raises(RuleViolationError, match="never uploaded"):
        rerun_submission(scenario.organiser, child.runs.get())


def test_upload_restarts_after_interrupted_validation_and_cancellation(scenario, archive_bytes):
    first = scenario.submit(create_pending_image(archive_bytes))
    upload_chunk(scenario, first.image, 0, archive_bytes[:1000])
    Image.objects.filter(pk=first.image_id).update(received_at=timezone.now() - 60 * MINUTE)
    cancel_submission(scenario.owner, first)
    sweep_overdue_work()
    assert scenario.submit(create_pending_image(archive_bytes)).runs.get().upload_due_at is not None
    upload_chunk(scenario, first.image, 0, archive_bytes[:1000])
    sweep_overdue_work()
    assert upload_chunk(scenario, first.image, 1000, archive_bytes[1000:]).is_ready
