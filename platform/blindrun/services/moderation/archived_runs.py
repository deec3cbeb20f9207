"""Running the systems of another phase, of the same task or of an earlier edition, on a phase's test set."""

from collections import defaultdict
from dataclasses import dataclass, field

from django.db import transaction
from django.db.models import QuerySet

from blindrun.access.permissions import is_organiser, require_permission
from blindrun.access.visibility import has_anonymous_teams
from blindrun.core.errors import RuleViolationError
from blindrun.core.formatting import sanitise_for_database
from blindrun.models import Phase, Run, RunState, Submission, Task, Team, User
from blindrun.models.runs import ACTIVE_STATES
from blindrun.services.audit import write_audit_entry
from blindrun.services.moderation.edition_copies import copy_submission, copy_team, get_rejection_reason
from blindrun.services.runs import lifecycle
from blindrun.services.teams.membership import lock_team

MAX_LABEL_CHARACTERS = 60


@dataclass
class ArchivedRuns:
    """The number of queued runs, and a notice for each team whose final run was replaced or cannot be run."""

    queued_count: int = 0
    notices: list[str] = field(default_factory=list)


def get_source_phases(phase: Phase, organiser: User) -> QuerySet[Phase]:
    """Return the other phases of the task of `phase`, and those of the earlier editions that `organiser` organises."""
    tasks = Task.objects.filter(pk__in=[phase.task_id, *phase.task.list_earlier_edition_ids()], organisers=organiser)
    return Phase.objects.filter(task__in=tasks).exclude(pk=phase.pk).select_related("task").order_by("-task", "id")


def run_archived_submissions(
    user: User, phase: Phase, *, source: Phase, only_finals: bool = True, label: str = ""
) -> ArchivedRuns:
    """Run the images that finished in `source` on the test set of `phase`, except those that have run there.

    The systems of an earlier edition run as copies, in unranked teams without members. `label` names that edition on
    the leaderboard; by default it is the earlier label, or else the edition's short name.

    Each team has its own transaction, so that other requests can write in between. Repeat an interrupted call.
    """
    require_permission(user, is_organiser, phase.task)
    if not get_source_phases(phase, user).filter(pk=source.pk).exists():
        raise RuleViolationError(
            "The source must be another phase of this task, or a phase of an earlier edition that you organise."
        )
    _require_unpublished(phase)
    is_earlier_edition = source.task_id != phase.task_id
    if is_earlier_edition and has_anonymous_teams(source):
        raise RuleViolationError(
            f"The teams of “{source}” are anonymous, and their copies would be named. Publish its results first."
        )
    label = _apply_label(phase.task, source.task, label) if is_earlier_edition else ""
    result = ArchivedRuns()
    finished_runs = _select_finished_runs(source, is_earlier_edition=is_earlier_edition)
    for team_id in list(finished_runs.order_by("team").values_list("team", flat=True).distinct()):
        with transaction.atomic():
            # The lock that `publish_results` takes. It also serialises the copying of teams.
            Task.objects.select_for_update(no_key=True).only("id").get(pk=phase.task_id)
            _require_unpublished(phase)
            # Without this lock, a concurrent deletion would erase the files of a copy, and miss its name.
            team = Team.objects.select_for_update(no_key=True).filter(pk=team_id).first()
            if team is None or not (runs := list(finished_runs.filter(team=team))):
                continue
            for submission, final_tracks in _select_images(team, runs, source, result.notices).items():
                if only_finals and not final_tracks:
                    continue
                if is_earlier_edition and (reason := get_rejection_reason(submission, phase.task)):
                    result.notices.append(f"Submission {submission.pk} of the team {team} is not run: {reason}")
                    continue
                target_team = lock_team((copy_team(team, phase.task, label) if is_earlier_edition else team).pk)
                target = copy_submission(submission, target_team, phase) if is_earlier_edition else submission
                if not target.runs.filter(
                    phase=phase, hidden=True, state__in=(*ACTIVE_STATES, RunState.FINISHED)
                ).exists():
                    run = lifecycle.queue_run(target, phase, hidden=True, by_organiser=True)
                    Run.objects.filter(pk=run.pk).update(was_final=bool(final_tracks), final_tracks=final_tracks)
                    result.queued_count += 1
    origin = f"“{source}” of {source.task.slug}" if is_earlier_edition else f"“{source}”"
    action = f"Queued {result.queued_count} of the submissions from {origin} in “{phase}”."
    write_audit_entry(user, phase.task, " ".join([action, *result.notices]))
    return result


def _require_unpublished(phase: Phase) -> None:
    if Phase.objects.filter(pk=phase.pk, published=True).exists():
        raise RuleViolationError(
            f"The results of “{phase}” are published, so its final runs are fixed. Add a new phase."
        )


def _apply_label(task: Task, edition: Task, label: str) -> str:
    """Return the label of `edition` in `task`, and apply a new `label` to the teams that are already copied."""
    label = sanitise_for_database(" ".join(label.split()))
    if len(label) > MAX_LABEL_CHARACTERS:
        raise RuleViolationError(
            f"Invalid value for `label`: expected at most {MAX_LABEL_CHARACTERS} characters; got {len(label):,}."
        )
    copied_teams = task.teams.filter(origin__task=edition)
    if label:
        copied_teams.update(edition=label)
    return label or copied_teams.values_list("edition", flat=True).first() or edition.slug


def _select_finished_runs(source: Phase, *, is_earlier_edition: bool) -> QuerySet[Run]:
    """Return the eligible teams' finished hidden runs in `source`, in submission order."""
    runs = Run.objects.filter(phase=source, hidden=True, state=RunState.FINISHED, team__is_trial=False)
    runs = runs.filter(submission__disqualification=None, team__disqualification="")
    runs = runs.filter(submission__archived=False, submission__files_deleted=False)
    if is_earlier_edition:  # a copy is run from its own edition
        runs = runs.filter(team__edition="", submission__late=False)
    return runs.select_related("team", "submission").order_by("submission__entered_at", "submission")


def _select_images(team: Team, runs: list[Run], source: Phase, notices: list[str]) -> dict[Submission, list[str]]:
    """Map each submission of `runs` that has an image to the tracks on which it is final, and append to `notices`.

    On a track whose final runs are all prediction files, the last image with a score on that track is final instead.
    """
    images: dict[Submission, list[str]] = {run.submission: [] for run in runs if run.submission.image_id}
    finals_by_track = defaultdict(list)
    for entry in team.leaderboard_entries.filter(phase=source).select_related("submission", "track"):
        if entry.submission in images:
            images[entry.submission].append(entry.track.name)
        if not entry.late:
            finals_by_track[entry.track].append(entry.submission)
    for track, finals in finals_by_track.items():
        if any(submission in images for submission in finals):
            continue
        scored_runs = Run.objects.filter(pk__in=[run.pk for run in runs], scores__track=track)
        scored_ids = set(scored_runs.filter(submission__late=False).values_list("submission", flat=True))
        notice = f"The final run of the team {team}, submission {finals[0].pk}, is a predictions file"
        if replacement := next((image for image in reversed(images) if image.pk in scored_ids), None):
            images[replacement].append(track.name)
            notice += f", so its last image, submission {replacement.pk}, is run instead."
        else:
            notice += ", and the team has no finished image to run instead."
        if notice not in notices:
            notices.append(notice)
    return images
