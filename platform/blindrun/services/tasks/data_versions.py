"""Recording, announcing and withdrawing versions of a task's training data."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from django.db import transaction
from django.utils import timezone

from blindrun.access.permissions import is_organiser, require_permission
from blindrun.core.errors import NotFoundError, RuleViolationError
from blindrun.core.formatting import sanitise_for_database
from blindrun.isolation.calls import read_dataset
from blindrun.models import PrecomputedResult, Run, SplitRevision, Task, TrainingDataVersion, User
from blindrun.models.tasks import SMOKE
from blindrun.models.training_data import MAX_NOTE_CHARACTERS
from blindrun.services.audit import write_audit_entry
from blindrun.services.runs.rescoring import lock_teams
from blindrun.services.tasks.content import post_announcement
from blindrun.services.tasks.creation import lock_task, store_split_directory
from blindrun.services.tasks.splits import set_revision
from blindrun.storage import blobs
from blindrun_tasks.core.formatting import format_count
from blindrun_tasks.spec import TaskSpec
from blindrun_tasks.training_revision import describe_changes, update_smoke_split

STALE_PREDICTIONS_MISMATCH = "they were computed from other training data or inputs"


@dataclass(frozen=True)
class DataChange:
    """A change from the smoke revision `base` to the unsaved `smoke`. Their `train` digests are the two versions."""

    base: SplitRevision
    smoke: SplitRevision
    changes: list[str]
    is_smoke_replaced: bool = False


def clean_note(note: str, name: str = "note") -> str:
    note = sanitise_for_database(note.replace("\r\n", "\n").strip())
    if len(note) > MAX_NOTE_CHARACTERS:
        raise RuleViolationError(
            f"Invalid value for `{name}`: expected at most {MAX_NOTE_CHARACTERS:,} characters; got {len(note):,}."
        )
    return note


def compare_training_data(
    task: Task, spec: TaskSpec, base: SplitRevision, train: str, *, smoke: SplitRevision | None = None
) -> DataChange:
    """Compare the stored training data `train` with that of `base`, the smoke revision of `task`.

    Without a new `smoke` split, the changes are carried over to a copy of that in `base`.
    """
    with blobs.create_scratch_directory() as directory:
        old_directory, new_directory, smoke_directory = (directory / name for name in ("old", "train", SMOKE))
        blobs.extract_zip(base.train, old_directory)
        blobs.extract_zip(train, new_directory)
        changes = read_dataset(partial(describe_changes, spec, old_directory, new_directory), new_directory)
        if smoke:
            return DataChange(base, smoke, [*changes, "The smoke split is replaced."], is_smoke_replaced=True)
        blobs.extract_zip(base.truth, smoke_directory)
        blobs.extract_zip(base.inputs, smoke_directory / "input")
        # The runs of a phase on the smoke split are comparable only while it keeps its items.
        practice_runs = task.runs.filter(hidden=True, phase__split__name=SMOKE, team__is_trial=False)
        arguments = spec, old_directory, new_directory, smoke_directory
        update = partial(update_smoke_split, *arguments, can_remove_items=not practice_runs.exists())
        changes += read_dataset(update, new_directory)
        return DataChange(base, _store_smoke_split(smoke_directory, base, train), changes)


def format_announcement(change: DataChange, note: str) -> str:
    """Return the text with which `record_version` announces `change`."""
    paragraphs = [
        note,
        "\n".join(f"- {sanitise_for_database(line)}" for line in change.changes),
        "New submissions read this version. Existing ones, and the stages that build on them, keep theirs. "
        "Download it from the Data page.",
    ]
    return "\n\n".join(filter(None, paragraphs))


def record_version(
    user: User, task: Task, change: DataChange, *, note: str = "", from_bundle: bool = False
) -> list[str]:
    """Make `change` the current training data of every split of `task`, and tell the teams. Return a summary.

    A draft without teams has shown its data to nobody, so its current version is replaced instead. The caller holds the
    locks of the task and its teams, has not yet changed the smoke split, and then saves the precomputed results.
    """
    require_permission(user, is_organiser, task)
    smoke_split, train = task.splits.select_related("revision").get(name=SMOKE), change.smoke.train
    if smoke_split.revision_id != change.base.pk:
        raise RuleViolationError("The task's data changed during this upload. Check it, and upload again.")
    current_version = task.data_versions.filter(number=task.data_version)
    changes = list(map(sanitise_for_database, change.changes))
    if task.published or task.teams.filter(is_trial=False, is_baseline=False, edition="").exists():
        current_version.update(smoke_inputs=change.base.inputs, smoke_truth=change.base.truth)
        task.data_version += 1
        task.save(update_fields=["data_version"])
        task.data_versions.create(
            number=task.data_version, archive=train, note=note, changes=changes, from_bundle=from_bundle
        )
        title = f"Version {task.data_version} of the training data"
        recipient_count = post_announcement(user, task, title=title, body=format_announcement(change, note))
        summary = (
            f"Released version {task.data_version} of the training data, "
            f"and e-mailed {format_count(recipient_count, 'participant')}."
        )
    else:
        current_version.update(archive=train, note=note, changes=[], from_bundle=from_bundle)
        replaced_runs = Run.objects.filter(task=task, data_version=task.data_version, submission__precomputed=None)
        replaced_runs.update(data_version=None)
        summary = f"Updated the training data. It stays version {task.data_version}, since this draft has no teams."
    # So that pushing a bundle with the uncorrected smoke split does not undo the corrections.
    superseded_truths = {*smoke_split.superseded_truths, change.base.truth} - {change.smoke.truth}
    smoke_split.superseded_truths = [] if change.is_smoke_replaced else sorted(superseded_truths)
    set_revision(smoke_split, SplitRevision(train=train, inputs=change.smoke.inputs, truth=change.smoke.truth))
    for split in task.splits.exclude(name=SMOKE).select_related("revision"):
        set_revision(split, SplitRevision(train=train, inputs=split.revision.inputs, truth=split.revision.truth))
    # `save_precomputed` clears this for the predictions that match the new data.
    PrecomputedResult.objects.filter(split__task=task, mismatch="").update(mismatch=STALE_PREDICTIONS_MISMATCH)
    return [summary, *changes]


def get_version(task: Task, number: int) -> TrainingDataVersion:
    """Return the version `number` of the training data of `task`, or raise NotFoundError."""
    if version := task.data_versions.filter(number=number).first():
        return version
    raise NotFoundError


@transaction.atomic
def withdraw_version(user: User, task: Task, number: int, *, reason: str) -> None:
    """Stop downloads of the earlier version `number`, and new runs on it. Withdrawing it again does nothing.

    Submissions in flight finish on it, and scores are retained.
    """
    require_permission(user, is_organiser, task)
    if not (reason := clean_note(reason, "reason")):
        raise RuleViolationError("Give a reason for the withdrawal. Teams receive it.")
    lock_task(task)
    lock_teams(task)
    version = get_version(task, number)
    if number == task.data_version:
        raise RuleViolationError(f"Version {number} is the current training data. Release a new version first.")
    if version.withdrawn_at:
        return
    version.withdrawn_at, version.withdrawal_reason = timezone.now(), reason
    version.save(update_fields=["withdrawn_at", "withdrawal_reason"])
    write_audit_entry(user, task, f"Withdrew version {number} of the training data: {reason}")
    body = f"{reason}\n\nUse version {task.data_version}. A stage that ran on version {number} cannot be a parent."
    post_announcement(user, task, title=f"Version {number} of the training data is withdrawn", body=body)


def withdraw_earlier_versions(task: Task, *, reason: str) -> list[str]:
    """Withdraw every version of `task` but the current one, without an announcement. Return a summary."""
    versions = task.data_versions.filter(withdrawn_at=None).exclude(number=task.data_version)
    count = versions.update(withdrawn_at=timezone.now(), withdrawal_reason=reason)
    return [f"Withdrew {format_count(count, 'earlier version')} of the training data. {reason}"] if count else []


def _store_smoke_split(directory: Path, base: SplitRevision, train: str) -> SplitRevision:
    revision = store_split_directory(directory, train)
    revision.inputs = blobs.find_equivalent_zip(revision.inputs, [base.inputs])
    revision.truth = blobs.find_equivalent_zip(revision.truth, [base.truth])
    return revision
