"""Releasing an uploaded file as the next version of a task's training data."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from blindrun.access.permissions import is_organiser, require_permission
from blindrun.core.errors import RuleViolationError
from blindrun.isolation.calls import read_dataset
from blindrun.models import Split, Task, User
from blindrun.models.tasks import SMOKE
from blindrun.services.audit import write_audit_entry
from blindrun.services.runs.output_limits import validate_bundle
from blindrun.services.runs.rescoring import lock_teams, rescore_split
from blindrun.services.tasks.bundles import write_task_bundle
from blindrun.services.tasks.creation import lock_task, store_training_data
from blindrun.services.tasks.data_versions import clean_note, compare_training_data, format_announcement, record_version
from blindrun.services.tasks.leak_checks import precheck_leaks, reject_new_leaks
from blindrun.services.tasks.precomputed import save_precomputed, store_precomputed
from blindrun.services.tasks.preparation import sanitise_file_name
from blindrun.storage import blobs
from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.spec.bundle_layout import Bundle
from blindrun_tasks.training_revision import revise_training_data


@dataclass(frozen=True)
class DataRelease:
    """The result of `release_training_data`. `version` is the current number afterwards."""

    version: int
    released: bool
    changes: list[str]
    notices: list[str]


def release_training_data(
    user: User, task: Task, path: Path, *, name: str, note: str = "", dry_run: bool = False
) -> DataRelease:
    """Apply the file at `path`, uploaded as `name`, to the training data of `task`, and release the result.

    `revise_training_data` says what the file can be. With `dry_run`, validate it and return the changes only.
    """
    require_permission(user, is_organiser, task)
    note = clean_note(note)
    task.refresh_from_db()
    splits = _list_validated_splits(task)
    base = next(split.revision for split in splits if split.name == SMOKE)
    with _open_task_bundle(task, splits) as bundle, blobs.create_scratch_directory() as directory:
        upload = shutil.copyfile(path, directory / sanitise_file_name(Path(name).name))
        read_dataset(partial(revise_training_data, bundle.spec, bundle.train_dir, upload), upload)
        train = blobs.find_equivalent_zip(store_training_data(bundle), [base.train])
        if train == base.train:
            raise RuleViolationError(f"This is the data of version {task.data_version}, so nothing was changed.")
        change = compare_training_data(task, bundle.spec, base, train)
        blobs.extract_zip(change.smoke.truth, bundle.split_dir(SMOKE))
        blobs.extract_zip(change.smoke.inputs, bundle.get_input_directory(SMOKE))
        # A missing page or test split is not a property of this upload.
        notices = [notice for notice in validate_bundle(bundle, upload) if not notice.startswith("There is no ")]
        precomputed = store_precomputed(bundle)
    if dry_run:
        return DataRelease(task.data_version, False, change.changes, notices)
    texts = [note, format_announcement(change, note)]
    precheck_leaks(task, texts=texts, split_fields={SMOKE: {"revision": change.smoke}})
    with reject_new_leaks(task):
        lock_task(task)
        lock_teams(task)
        if [split.revision_id for split in _list_validated_splits(task)] != [split.revision_id for split in splits]:
            raise RuleViolationError("The task's data changed during this upload. Check it, and upload again.")
        changes = record_version(user, task, change, note=note) + save_precomputed(task, precomputed)
        if change.smoke.truth != base.truth:
            rescore_split(task.splits.get(name=SMOKE))
        write_audit_entry(user, task, " ".join(changes))
    return DataRelease(task.data_version, True, changes, notices)


def _list_validated_splits(task: Task) -> list[Split]:
    """Return the splits that training data must not overlap. A retired test set can become training data."""
    splits = task.splits.select_related("revision")
    return [split for split in splits if split.name == SMOKE or not split.retired]


@contextmanager
def _open_task_bundle(task: Task, splits: list[Split]) -> Iterator[Bundle]:
    with blobs.create_scratch_directory() as directory:
        write_task_bundle(task, splits, directory / "bundle", with_evaluator=True, with_precomputed=True)
        with open_bundle(directory / "bundle") as bundle:
            yield bundle
