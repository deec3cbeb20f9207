"""Selecting the version of the training data that a run reads. All runs and stages of a submission read the same."""

from blindrun.models import Run, Split, SplitRevision, Submission, TrainingDataVersion


def select_data_version(submission: Submission, split: Split, current_number: int) -> int:
    """Return the version of the last run of `submission`, or else of its parent, unless that is withdrawn.

    Otherwise return `current_number`, the version in the revision of `split`.
    """
    if current_number == 1:
        return current_number
    run = submission.runs.last() or (submission.parent.runs.last() if submission.parent else None)
    version = _find_version(run) if run else None
    if version is None or version.withdrawn_at or version.archive == split.revision.train:
        return current_number
    return version.number


def is_data_available(run: Run) -> bool:
    """Return whether a new submission can read the training data that `run` read."""
    version = _find_version(run)
    if version is None or version.withdrawn_at is None:
        return run.data_version is not None
    return Split.objects.filter(task=run.task_id, revision__train=version.archive).exists()


def create_versioned_revision(split: Split, number: int, *, hidden: bool) -> SplitRevision:
    """Create a revision of `split` with the earlier training data `number`. A smoke run also gets its smoke split."""
    version = TrainingDataVersion.objects.get(task=split.task_id, number=number)
    return SplitRevision.objects.create(
        train=version.archive,
        inputs=split.revision.inputs if hidden else version.smoke_inputs,
        truth=split.revision.truth if hidden else version.smoke_truth,
    )


def _find_version(run: Run) -> TrainingDataVersion | None:
    return TrainingDataVersion.objects.filter(task=run.task_id, number=run.data_version or 0).first()
