"""Copies of an earlier edition's teams and submissions in a later task.

A copied team has no members, so the original team cannot see the status, log or output of its runs, and gets no e-mail.
Copies refer to the same stored files, and are charged to nobody.
"""

from django.db.models import Model

from blindrun.models import Phase, Run, RunState, Submission, Task, Team
from blindrun.services.runs.stages import get_lineage
from blindrun.services.teams.membership import PROFILE_FIELDS
from blindrun_tasks.spec import find_track


def get_rejection_reason(submission: Submission, task: Task) -> str:
    """Return why `submission` cannot run in the later edition `task`, or ""."""
    for stage in get_lineage(submission):
        if stage.track and not find_track(task.spec.tracks, stage.track):
            return f"this task has no track “{stage.track}”."
        if stage.endpoint and not task.endpoints.filter(name=stage.endpoint).exists():
            return f"this task does not offer the model endpoint “{stage.endpoint}”."
    return ""


def copy_team(team: Team, task: Task, label: str) -> Team:
    """Return the copy of `team` in `task`, and create it with the edition `label` if there is none."""
    fields = {name: getattr(team, name) for name in ("name", *PROFILE_FIELDS)}
    return task.teams.get_or_create(origin=team, defaults=fields | {"edition": label})[0]


def copy_submission(submission: Submission, team: Team, phase: Phase) -> Submission:
    """Return the copy of `submission` in the copied `team`, and create it and its earlier stages if there is none."""
    if copy := team.submissions.filter(origin=submission).first():
        return copy
    assert submission.image is not None
    image = team.images.filter(archive=submission.image.archive).first() or _clone(submission.image, team=team)
    track = find_track(phase.task.spec.tracks, submission.track) if submission.track else None
    copy = _clone(
        submission,
        origin=submission,
        team=team,
        phase=phase,
        image=image,
        track=track.name if track else "",
        parent=submission.parent and copy_submission(submission.parent, team, phase),
        submitted_by=None,
        replaces=None,
        archived=False,
    )
    if submission.kind == Submission.Kind.TRAINING:
        _copy_training_run(submission, copy, phase)
    return copy


def _copy_training_run(stage: Submission, copy: Submission, phase: Phase) -> None:
    """Give `copy` the output of `stage` if the training data is the same. Otherwise its child queues a new run."""
    revision = phase.split.revision
    if run := stage.runs.filter(state=RunState.FINISHED, hidden=False, revision__train=revision.train).last():
        Run.objects.create(
            **{name: getattr(run, name) for name in ("state", "hidden", "predictions", "resource_class", "ended_at")},
            submission=copy,
            revision=revision,
            data_version=phase.task.data_version,
            by_organiser=True,
            task_id=phase.task_id,
            team=copy.team,
            phase=phase,
        )


def _clone[Record: Model](record: Record, **changes: object) -> Record:
    """Save and return a new record with the field values of `record` and `changes`."""
    fields = [field for field in record._meta.concrete_fields if not field.primary_key and field.name not in changes]
    clone = type(record)(**{field.attname: getattr(record, field.attname) for field in fields}, **changes)
    clone.save()
    return clone
