"""Downloads of a task's data and of run outputs, with their permission checks. Both pages and the API use them."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from django.contrib.auth.models import AnonymousUser

from blindrun.access.permissions import (
    Permission,
    RequestUser,
    can_download_inputs,
    can_download_truth,
    check_data_access,
    is_organiser,
    is_public_split,
    require_registration,
)
from blindrun.access.visibility import can_view_log, get_audience
from blindrun.core.errors import NotFoundError, WithdrawnError
from blindrun.isolation.calls import limit_concurrency
from blindrun.models import Run, Split, Task
from blindrun.services.tasks.bundles import write_task_bundle
from blindrun.services.tasks.hosting import write_hosting_files
from blindrun.storage import blobs
from blindrun_tasks.spec.bundle_layout import SEED_FILE, TRUTH_DIRECTORY, TRUTH_FILE


@dataclass(frozen=True)
class Download:
    """An open binary file, which the caller closes, and the file name to suggest to the client."""

    file: IO[bytes]
    name: str


def open_training_data(user: RequestUser, task: Task, version: int | None = None) -> Download:
    """Return the training data with the number `version`, by default the current one."""
    check_data_access(user, task)
    record = (task.data_versions.all() if version is None else task.data_versions.filter(number=version)).first()
    if record is None:
        raise NotFoundError
    if record.withdrawn_at and not is_organiser(user, task):
        raise WithdrawnError(f"{record} of the training data is withdrawn: {record.withdrawal_reason}")
    suffix = f"-v{record.number}" if task.data_version > 1 else ""
    return Download(blobs.open_blob(record.archive), f"{task.slug}-train{suffix}.zip")


def open_split_inputs(user: RequestUser, split: Split) -> Download:
    _authorise_download(user, can_download_inputs, split)
    return Download(blobs.open_blob(split.revision.inputs), f"{split.task.slug}-{split.name}-inputs.zip")


def open_split_truth(user: RequestUser, split: Split) -> Download:
    """Return the truth of `split` as a zip. It omits the resampling seed, which the site's intervals still use."""
    _authorise_download(user, can_download_truth, split)
    with blobs.open_unzipped(split.revision.truth) as directory:
        files = [*directory.glob(TRUTH_FILE), *directory.glob(f"{TRUTH_DIRECTORY}/**/*")]
        return Download(blobs.create_temporary_zip(directory, files), f"{split.task.slug}-{split.name}-truth.zip")


def open_bundle_archive(user: RequestUser, task: Task) -> Download:
    """Return the bundle of `task` as a zip, with the contents that `open_permitted_bundle` allows `user`."""
    with open_permitted_bundle(user, task) as root:
        return Download(blobs.create_temporary_zip(root, root.rglob("*")), f"{task.slug}.zip")


@contextmanager
def open_permitted_bundle(user: RequestUser, task: Task, *, as_participant: bool = False) -> Iterator[Path]:
    """Yield a temporary bundle directory with the splits whose inputs and truth `user` may download.

    An organiser gets the complete bundle, unless `as_participant` is set. Without a team, only public splits count.
    """
    is_registered = check_data_access(user, task)
    if as_participant:
        user = AnonymousUser()
    has_full_access = is_organiser(user, task)
    splits = [
        split
        for split in task.splits.select_related("revision")
        if can_download_inputs(user, split) and can_download_truth(user, split)
        if is_registered or is_public_split(split)
    ]
    # Packing is costly, so requests that need no account can occupy only one thread for each task.
    public_limit = limit_concurrency(f"public-data-{task.pk}", reason="This data is being packed for another download")
    with nullcontext() if is_registered else public_limit, blobs.create_scratch_directory() as directory:
        root = directory / task.slug
        with_evaluator = has_full_access or (is_registered and task.shares_evaluator)
        write_task_bundle(task, splits, root, with_evaluator=with_evaluator, with_precomputed=has_full_access)
        if has_full_access:
            write_hosting_files(task, root)
        else:
            for seed in root.glob(f"splits/*/{SEED_FILE}"):
                seed.unlink()
        yield root


def _authorise_download(user: RequestUser, permission: Permission[Split], split: Split) -> None:
    if not permission(user, split):
        raise NotFoundError
    if not is_public_split(split):
        require_registration(user, split.task)


def open_visible_run_output(user: RequestUser, run: Run) -> Download:
    """Return the output of the hidden run `run`. Raise NotFoundError unless `user` can view its log."""
    if not (run.hidden and can_view_log(run, get_audience(user, run.submission))):
        raise NotFoundError
    return open_run_output(run)


def open_run_output(run: Run) -> Download:
    """Return the stored output of `run`. The caller checks the permission."""
    if not run.predictions:
        raise NotFoundError
    return Download(blobs.open_blob(run.predictions), f"run-{run.pk}-{run.submission.predictions_name or 'output.tar'}")
