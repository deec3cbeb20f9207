"""Export of runs' predictions, byte for byte as they were scored."""

import hashlib
from pathlib import Path

from blindrun.access.permissions import RequestUser, is_organiser, require_permission
from blindrun.export.spreadsheets import encode_csv
from blindrun.models import LeaderboardEntry, Phase, Run, RunState
from blindrun.services.runs.scoring import get_predictions_name
from blindrun.storage import blobs

_SUBMISSION_COLUMNS = ("run", "team", "submission", "name", "entered_at", "final")


def write_predictions(run: Run, output_directory: Path) -> str:
    """Copy the predictions of `run` into `output_directory`, and return the file's relative path."""
    name = _get_member_name(run)
    blobs.copy_blob(run.predictions, output_directory / name)
    return name


def compute_predictions_fingerprint(phase: Phase) -> str:
    """Return a hash that changes with any file or index cell that `list_all_predictions` would return for `phase`."""
    runs = phase.runs.filter(hidden=True, state=RunState.FINISHED, team__is_trial=False).order_by("id")
    team_fields = ("team__name", "team__disqualification")
    submission_fields = ("submission__name", "submission__late", "submission__disqualification")
    rows = list(runs.values_list("id", "predictions", *team_fields, *submission_fields))
    final_run_ids = sorted(set(phase.leaderboard_entries.values_list("run", flat=True)))
    return hashlib.sha256(ascii((rows, final_run_ids)).encode()).hexdigest()[:32]


def list_all_predictions(user: RequestUser, phase: Phase) -> dict[str, bytes | str]:
    """Return the members of predictions.zip for `stream_zip`: every finished hidden run of `phase`, and runs.csv."""
    require_permission(user, is_organiser, phase.task)
    final_run_ids = set(LeaderboardEntry.objects.filter(phase=phase).values_list("run", flat=True))
    runs = phase.runs.filter(hidden=True, state=RunState.FINISHED, team__is_trial=False)
    index: list[list[object]] = [[*_SUBMISSION_COLUMNS, "late", "disqualified", "file", "sha256", "precomputed"]]
    digests = {}
    for run in runs.select_related("team", "submission__disqualification").iterator():
        submission = run.submission
        disqualified = bool(run.team.disqualification) or hasattr(submission, "disqualification")
        cells = [
            run.pk,
            run.team.name,
            submission.pk,
            submission.name,
            submission.entered_at.isoformat(),
            run.pk in final_run_ids,
        ]
        digests[name := _get_member_name(run)] = run.predictions
        cells += [submission.late, disqualified, name, run.predictions]
        index.append([*cells, submission.precomputed_id is not None])
    return {**digests, "runs.csv": encode_csv(index)}


def _get_member_name(run: Run) -> str:
    return f"predictions/{run.pk}/{get_predictions_name(run)}"
