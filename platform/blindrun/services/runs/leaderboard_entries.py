"""Selecting the scores of a team that are on the leaderboard.

Their values are not used, so the selection leaks none.
"""

from collections import defaultdict
from typing import Any

from django.db.models import Case, Exists, Max, OuterRef, Q, QuerySet, When

from blindrun.models import Attempt, LeaderboardChange, LeaderboardEntry, Phase, Run, RunState, Score, Team

_FIELDS: dict[str, str | Case] = {
    "score_id": "id",
    "track_id": "track",
    "value": "value",
    "item_count": "item_count",
    "run_id": "run",
    "submission_id": "run__submission",
    "late": "run__submission__late",
    "track_name": "track__name",
    "selected_tracks": "run__submission__final_selection__tracks",  # None if it is not selected
    "submission_phase_id": Case(When(run__submission__is_moved=False, then="run__submission__phase")),
}


def refresh_leaderboard_entries(team_id: int, phase_id: int) -> None:
    """Rebuild the leaderboard entries of a team in a phase. The caller holds the team's lock.

    Each track lists the selected final submissions, or else the last valid one. The last valid late submission is
    listed in addition. Submissions that an organiser reran from another phase count only if the team has none in this
    phase, and use the final selection at the time of that rerun. So do the copies from an earlier edition.
    """
    listed_teams = Team.objects.filter(pk=team_id, is_trial=False, approved=True, disqualification="")
    edition = listed_teams.values_list("edition", flat=True).first()
    is_ranked = edition is not None
    # List nothing during a rescoring, or each earlier run would briefly appear as the last valid one.
    scored_before = Q(scores__is_current=False) | Q(scores__isnull=False, ended_at__isnull=False)
    rescoring_runs = Run.objects.filter(scored_before, team=team_id, phase=phase_id, state=RunState.SCORING)
    rows_by_track: dict[int, list[dict[str, Any]]] = defaultdict(list)
    for row in _get_valid_scores(team_id, phase_id) if is_ranked and not rescoring_runs.exists() else []:
        rows_by_track[row["track_id"]].append(row)
    max_final_count = Phase.objects.values_list("final_runs", flat=True).get(pk=phase_id)
    entries = []
    for rows in rows_by_track.values():
        on_time_rows = _prefer_defined([row for row in rows if not row["late"]])
        if phase_rows := [row for row in on_time_rows if row["submission_phase_id"] == phase_id and not edition]:
            final_rows = [row for row in phase_rows if _is_selected(row)][-max_final_count:] or phase_rows[-1:]
        else:
            final_rows = (
                _select_archived_finals(team_id, phase_id, on_time_rows)[-max_final_count:] or on_time_rows[-1:]
            )
        for row in final_rows + _prefer_defined([row for row in rows if row["late"]])[-1:]:
            del row["track_name"], row["selected_tracks"], row["submission_phase_id"]
            entries.append(LeaderboardEntry(phase_id=phase_id, team_id=team_id, **row))
    _add_usage(entries)
    _delete_entries(LeaderboardEntry.objects.filter(team=team_id, phase=phase_id))
    LeaderboardEntry.objects.bulk_create(entries)
    LeaderboardChange.objects.create(phase_id=phase_id)


def _is_selected(row: dict[str, Any]) -> bool:
    tracks = row["selected_tracks"]
    return tracks is not None and (not tracks or row["track_name"] in tracks)


def _select_archived_finals(team_id: int, phase_id: int, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the `rows` of one track that were final on it in their own phase, or else those final on any track."""
    archived_runs = Run.objects.filter(team=team_id, phase=phase_id, was_final=True)
    tracks = dict(archived_runs.values_list("submission", "final_tracks"))
    rows = [row for row in rows if row["submission_id"] in tracks]
    return [row for row in rows if row["track_name"] in tracks[row["submission_id"]]] or rows


def _prefer_defined(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the `rows` whose ranking metric is defined or, if there are none, all, which are listed unranked."""
    return [row for row in rows if row["value"] is not None] or rows


def refresh_all_leaderboard_entries(team_id: int) -> None:
    for phase_id in Run.objects.filter(team=team_id).order_by().values_list("phase", flat=True).distinct():
        refresh_leaderboard_entries(team_id, phase_id)


def delete_leaderboard_entries(rescored_runs: QuerySet[Run]) -> None:
    """Delete the entries of the teams of `rescored_runs`: `refresh_leaderboard_entries` in bulk, for a rescoring."""
    _delete_entries(
        LeaderboardEntry.objects.filter(Exists(rescored_runs.filter(team=OuterRef("team"), phase=OuterRef("phase"))))
    )
    phase_ids = rescored_runs.order_by().values_list("phase", flat=True).distinct()
    LeaderboardChange.objects.bulk_create(LeaderboardChange(phase_id=phase_id) for phase_id in phase_ids)


def _delete_entries(entries: QuerySet[LeaderboardEntry]) -> None:
    """Delete `entries`, and set `was_listed` on the runs of those that the public sees live."""
    public_entries = entries.filter(phase__released=True, phase__task__published=True)
    Run.objects.filter(pk__in=public_entries.values("run"), was_listed=False).update(was_listed=True)
    entries.delete()


def _add_usage(entries: list[LeaderboardEntry]) -> None:
    """Set the runtime and peak memory of `entries` from each run's last attempt, excluding evaluator attempts."""
    attempts = Attempt.objects.filter(run__in={entry.run_id for entry in entries}, worker__is_evaluator=False)
    usage = {
        run_id: measurements for run_id, *measurements in attempts.values_list("run", "runtime_s", "peak_memory_bytes")
    }
    for entry in entries:
        entry.runtime_s, entry.peak_memory_bytes = usage.get(entry.run_id, (None, None))


def _get_valid_scores(team_id: int, phase_id: int) -> list[dict[str, Any]]:
    """Return the current scores of a team in submission order.

    Of a rerun submission, only the newest finished run counts. A precomputed result counts only until a sandboxed run
    with the same options has finished, on the same or later training data.
    """
    finished_runs = Run.objects.filter(team=team_id, phase=phase_id, hidden=True, state=RunState.FINISHED)
    finished_runs = finished_runs.filter(submission__disqualification=None, submission__archived=False).order_by()
    sandboxed_runs = finished_runs.filter(
        submission__precomputed=None,
        submission__baseline_command=OuterRef("submission__baseline_command"),
        data_version__gte=OuterRef("data_version"),
    )
    is_replaced = Q(Exists(sandboxed_runs), submission__precomputed__isnull=False)
    newest_runs = finished_runs.filter(~is_replaced).values("submission").annotate(last=Max("id"))
    scores = Score.objects.filter(run__in=newest_runs.values("last"), is_current=True)
    rows = scores.order_by("run__submission__entered_at", "run__submission").values_list(*_FIELDS.values())
    return [dict(zip(_FIELDS, row, strict=True)) for row in rows]
