"""Changing the splits of an existing task: adding test sets, replacing the truth and allowing downloads."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

from django.core import signing
from django.db import transaction

from blindrun.access.permissions import is_organiser, require_permission
from blindrun.core.confirmation import require_confirmation
from blindrun.core.errors import RuleViolationError
from blindrun.isolation.calls import read_dataset
from blindrun.models import Split, SplitRevision, Task, User
from blindrun.models.tasks import SMOKE
from blindrun.services.audit import write_audit_entry
from blindrun.services.runs.output_limits import check_resource_classes, validate_bundle
from blindrun.services.runs.rescoring import rescore_split
from blindrun.services.runs.resources import get_offered_classes
from blindrun.services.tasks.bundles import write_task_bundle
from blindrun.services.tasks.creation import lock_task, store_split
from blindrun.services.tasks.leak_checks import check_new_split, precheck_leaks, reject_new_leaks
from blindrun.services.tasks.phases import find_phase_needing_inputs, has_phase_ended
from blindrun.services.tasks.precomputed import save_precomputed, store_precomputed
from blindrun.storage import blobs
from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.core.formatting import format_count, format_examples
from blindrun_tasks.precomputed import get_predictions_directory
from blindrun_tasks.spec import MAX_SPLITS, TaskSpec, parse_spec
from blindrun_tasks.spec.bundle_layout import Bundle
from blindrun_tasks.truth_revision import TruthChanges, revise_truth


def check_test_set(task: Task, path: Path, *, name: str = "test") -> list[str]:
    """Validate the test set of the bundle at `path` against `task`, without adding it. Return the notices."""
    with _open_with_training_data(task, path, name) as bundle:
        notices = validate_bundle(bundle, path)
        revision, public_labels = store_split(bundle, name, train=""), bundle.spec.splits[name].public_labels
    return notices + check_new_split(task, Split(name="new test set", revision=revision, public_labels=public_labels))


def add_test_set(user: User, task: Task, path: Path, *, name: str) -> tuple[Split, list[str]]:
    """Add the test set of the bundle at `path` as the split `name`. It is unused until a phase refers to it."""
    require_permission(user, is_organiser, task)
    _require_available_name(task, name)
    train = task.splits.get(name=SMOKE).revision.train
    with _open_with_training_data(task, path, name) as bundle:
        notices = validate_bundle(bundle, path)
        revision = store_split(bundle, name, train)
        precomputed, public_labels = store_precomputed(bundle)[name], bundle.spec.splits[name].public_labels
    precheck_leaks(task, split_fields={name: {"revision": revision, "public_labels": public_labels}})
    with reject_new_leaks(task) as overlaps:
        lock_task(task)
        if task.splits.get(name=SMOKE).revision.train != train:
            raise RuleViolationError("The training data changed during this upload. Add the test set again.")
        split = add_split(user, task, name, revision, bundle.spec)
        lock_task(task)
        check_resource_classes(task, get_offered_classes(task))
        save_precomputed(task, {name: precomputed})
    return split, notices + overlaps


def share_split(
    user: User, split: Split, *, inputs: bool, truth: bool, accept_overlap: bool = False, confirmation: str = ""
) -> None:
    """Set what teams can download of `split`. With `accept_overlap`, even if a hidden split has the same items.

    To share hidden labels while a phase on them accepts ranked submissions, `confirmation` must be the split's name.
    """
    require_permission(user, is_organiser, split.task)
    fields = {"inputs_downloadable": inputs, "truth_downloadable": truth}
    if not accept_overlap:
        precheck_leaks(split.task, split_fields={split.name: fields})
    with transaction.atomic():
        shared = " and ".join(["inputs"] * inputs + ["truth"] * truth)
        waiver = " Overlaps with hidden splits were accepted." * accept_overlap
        action = f"Set the downloads of the split “{split}” to {shared or 'none'}.{waiver}"
        write_audit_entry(user, split.task, action)
        lock_task(split.task)
        if not inputs and (phase := find_phase_needing_inputs(split)):
            raise RuleViolationError(
                f"The phase “{phase}” accepts prediction files, so teams need these inputs. Change it first."
            )
        stored_split = Split.objects.get(pk=split.pk)
        with nullcontext() if accept_overlap else reject_new_leaks(split.task):
            Split.objects.filter(pk=split.pk).update(**fields)
        if truth and stored_split.has_hidden_labels and not stored_split.truth_downloadable:
            _confirm_truth_sharing(split, confirmation)


def _confirm_truth_sharing(split: Split, confirmation: str) -> None:
    if ranked_phases := [phase for phase in split.phases.all() if not has_phase_ended(phase)]:
        consequences = [
            *(
                f"The phase “{phase}” has not ended, and any team could score perfectly in it."
                for phase in ranked_phases
            ),
            "Teams keep what they have downloaded, even if you stop sharing it.",
        ]
        require_confirmation(confirmation, "Share the truth of this split", consequences, typed_name=split.name)


class TruthPreview(NamedTuple):
    """The `changes` that a correction would make, and the signed `token` that `apply_truth_preview` accepts."""

    changes: TruthChanges
    token: str


def preview_truth(user: User, split: Split, path: Path, *, encoding: str = "") -> TruthPreview:
    """Return the effect of `replace_truth`, or raise its error. Only a blob is stored, which expires if unused."""
    require_permission(user, is_organiser, split.task)
    old_truth = split.revision.truth
    new_truth, changes = _store_corrected_truth(split, path, encoding)
    with transaction.atomic():
        _set_truth(Split.objects.get(pk=split.pk), new_truth)
        transaction.set_rollback(True)
    return TruthPreview(changes, signing.dumps([old_truth, new_truth, changes.summary], salt=_get_salt(split)))


@transaction.atomic
def apply_truth_preview(user: User, split: Split, token: str) -> str:
    """Apply the correction with the `TruthPreview.token` `token`, unless it is applied already. Return a summary."""
    require_permission(user, is_organiser, split.task)
    try:
        old_truth, new_truth, summary = signing.loads(token, salt=_get_salt(split))
    except signing.BadSignature:
        raise RuleViolationError("This preview is not of this split. Upload the file again.") from None
    lock_task(split.task)
    split.refresh_from_db()
    if split.revision.truth == new_truth:
        return f"The truth of “{split}” is already replaced: {summary}."
    if split.revision.truth != old_truth or not blobs.retain_blob(new_truth):
        raise RuleViolationError("The truth has changed since this preview, or it has expired. Upload the file again.")
    return _apply_truth(user, split, new_truth, summary)


def replace_truth(user: User, split: Split, path: Path, *, encoding: str = "") -> str:
    """Replace the truth of `split` with the file at `path` and rescore its runs. Return a summary of the changes."""
    require_permission(user, is_organiser, split.task)
    split.refresh_from_db()
    old_revision = split.revision
    new_truth, changes = _store_corrected_truth(split, path, encoding)
    with transaction.atomic():
        lock_task(split.task)
        split.refresh_from_db()
        if (split.revision.inputs, split.revision.truth) != (old_revision.inputs, old_revision.truth):
            new_truth, changes = _store_corrected_truth(split, path, encoding)
        return " ".join([_apply_truth(user, split, new_truth, changes.summary), *changes.notices])


def _get_salt(split: Split) -> str:
    return f"truth preview {split.pk}"


def _store_corrected_truth(split: Split, path: Path, encoding: str) -> tuple[str, TruthChanges]:
    """Store the truth of `split` with the corrections at `path`. Return its digest and the changes."""
    spec = split.task.spec
    with blobs.create_scratch_directory() as temporary_directory:
        blobs.extract_zip(split.revision.truth, directory := temporary_directory / split.name)
        if not spec.evaluator:  # to match the rows of a table without ids by their texts
            blobs.extract_zip(split.revision.inputs, directory / "input")
        changes = read_dataset(partial(revise_truth, spec, directory, path, encoding=encoding or None), path)
        shutil.rmtree(directory / "input", ignore_errors=True)
        truth = blobs.store_zip(directory, directory.rglob("*"))
    revision = SplitRevision(inputs=split.revision.inputs, truth=truth)
    precheck_leaks(split.task, split_fields={split.name: {"revision": revision}})
    return truth, changes


def _set_truth(split: Split, truth: str) -> None:
    old_revision = split.revision
    split.superseded_truths = sorted({*split.superseded_truths, old_revision.truth} - {truth})
    with reject_new_leaks(split.task):
        set_revision(split, SplitRevision(inputs=old_revision.inputs, train=old_revision.train, truth=truth))


def _apply_truth(user: User, split: Split, truth: str, change: str) -> str:
    _set_truth(split, truth)
    summary = f"Replaced the truth of “{split}”: {change}. Rescoring {format_count(rescore_split(split), 'run')}."
    write_audit_entry(user, split.task, summary)
    return summary


def set_revision(split: Split, revision: SplitRevision) -> None:
    revision.save()
    split.revision = revision
    split.save(update_fields=["revision", "superseded_truths"])


def _require_available_name(task: Task, name: str) -> None:
    if task.splits.count() >= MAX_SPLITS:
        raise RuleViolationError(f"A task can have at most {MAX_SPLITS} splits.")
    if task.splits.filter(name__iexact=name).exists():
        raise RuleViolationError(f"This task already has a split called “{name}”. Choose another name.")


def add_split(user: User, task: Task, name: str, revision: SplitRevision, spec: TaskSpec) -> Split:
    require_permission(user, is_organiser, task)
    _require_available_name(task, name)
    write_audit_entry(user, task, f"Added the split “{name}”.")
    revision.save()
    task.spec_data["splits"][name] = spec.splits[name].model_dump()
    for limit in ("output_files", "output_mb"):  # `validate_bundle` may have raised them for this split
        task.spec_data["limits"][limit] = max(task.spec_data["limits"][limit], getattr(spec.limits, limit))
    task.save(update_fields=["spec_data"])
    return Split.objects.create(task=task, name=name, revision=revision, public_labels=spec.splits[name].public_labels)


@contextmanager
def _open_with_training_data(task: Task, path: Path, name: str) -> Iterator[Bundle]:
    """Yield a bundle with the public data of `task` and the test set at `path` with its precomputed predictions."""
    with open_bundle(path) as uploaded, blobs.create_scratch_directory() as temporary_directory:
        if uploaded.spec.kind != task.spec.kind:
            raise RuleViolationError(f"Expected files of the task kind {task.spec.kind}; got {uploaded.spec.kind}.")
        test_names = [split_name for split_name in uploaded.spec.splits if split_name != SMOKE]
        matching_names = [split_name for split_name in test_names if split_name == name] or test_names
        if len(matching_names) != 1:
            hint = (
                f"Use one of their names: {format_examples(test_names)}." if test_names else "Exactly one is required."
            )
            raise RuleViolationError(f"These files have {format_count(len(test_names), 'test set')}. {hint}")
        splits = {SMOKE: {}, name: uploaded.spec.splits[matching_names[0]].model_dump()}
        spec = parse_spec(task.spec_data | {"splits": splits}, "The split's name")
        write_task_bundle(
            task, [task.splits.get(name=SMOKE)], root := temporary_directory / "bundle", with_evaluator=True
        )
        shutil.copytree(uploaded.split_dir(matching_names[0]), root / "splits" / name, symlinks=True)
        bundle = Bundle(root, spec, task.page)
        for baseline in spec.baselines:
            if (directory := get_predictions_directory(uploaded, baseline.name, matching_names[0])).is_dir():
                shutil.copytree(directory, get_predictions_directory(bundle, baseline.name, name), symlinks=True)
        yield bundle
