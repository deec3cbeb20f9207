"""Rejecting a change to a task that would let teams get the texts or labels of one of its hidden splits.

Bundle validation covers one bundle only. This check compares all the shared data of a task with all its hidden splits.
It takes seconds for a large split, so a service calls `precheck_leaks` before the transaction that must repeat it.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from django.db import transaction

from blindrun.core.errors import RuleViolationError
from blindrun.isolation.calls import get_dataset_limits, run_isolated
from blindrun.models import Post, Split, Task
from blindrun.models.tasks import SMOKE
from blindrun.storage import blobs
from blindrun_tasks.errors import InputError
from blindrun_tasks.validation.shared_files import HiddenFiles, SharedFiles, check_shared_files

MAX_CACHED_COMPARISONS = 1024
# The notices of each comparison that has passed in this process, by a hash of everything that it has read.
_passed_comparisons: OrderedDict[str, list[str]] = OrderedDict()


@dataclass(frozen=True)
class _Source:
    """Data that teams can read. Two sources with the same content are equal."""

    description: str = field(compare=False)
    split: str = ""
    inputs: str = ""  # the digest of a split's inputs
    files: tuple[tuple[str, str], ...] = ()  # the name and digest of each other stored file
    text: str = ""
    has_labels: bool = True
    is_validated: bool = field(default=False, compare=False)  # against every split that existed at its release


@dataclass(frozen=True)
class _Target:
    """A split. Two with the same items are equal, whatever teams can download of them."""

    name: str
    inputs: str
    public_labels: bool
    truth: str = field(compare=False)
    has_hidden_inputs: bool = field(compare=False)
    has_hidden_labels: bool = field(compare=False)


@dataclass(frozen=True)
class _Snapshot:
    sources: list[_Source]
    targets: list[_Target]


@contextmanager
def reject_new_leaks(task: Task) -> Iterator[list[str]]:
    """Run the block in a transaction with `task` locked. Raise RuleViolationError if it discloses a hidden split.

    After the block, the yielded list holds notices of small overlaps.
    """
    with transaction.atomic():
        before = _take_snapshot(Task.objects.select_for_update(no_key=True).get(pk=task.pk))
        notices: list[str] = []
        yield notices
        task = Task.objects.get(pk=task.pk)
        notices += _check_changes(task, before, _take_snapshot(task))


def precheck_leaks(
    task: Task, *, texts: Iterable[str] = (), split_fields: Mapping[str, Mapping[str, object]] | None = None
) -> None:
    """Cache the comparisons for a change that shows `texts`, and sets `split_fields` on the split of each name.

    Call this without a lock. It rejects nothing: the check of the actual change repeats whatever has not passed here.
    """
    splits = {split.name: split for split in task.splits.filter(name__in=split_fields)} if split_fields else {}
    for name, fields in (split_fields or {}).items():
        for field_name, value in fields.items():
            setattr(splits.setdefault(name, Split(name=name)), field_name, value)
    before = _take_snapshot(task)
    after = _take_snapshot(task, list(splits.values())) if splits else before
    sources = [*after.sources, *(_Source("this text", text=text) for text in texts if text)]
    with suppress(RuleViolationError):
        _check_changes(task, before, replace(after, sources=sources))


def check_new_split(task: Task, split: Split) -> list[str]:
    """Raise RuleViolationError if adding the unsaved `split` to `task` would disclose a split. Return notices."""
    return _check_changes(task, _take_snapshot(task), _take_snapshot(task, [split]))


def check_new_text(task: Task, description: str, text: str) -> None:
    """Raise RuleViolationError if showing `text`, which `description` names, would disclose a split of `task`."""
    before = _Snapshot([], _take_snapshot(task).targets)
    _check_changes(task, before, _Snapshot([_Source(description, text=text)], before.targets))


def _take_snapshot(task: Task, new_splits: Sequence[Split] = ()) -> _Snapshot:
    """Return the shared data and the splits of `task`, with `new_splits` in place of those of the same name.

    It omits the current training data, which is validated in a bundle with every split that has hidden labels.
    """
    texts = [("the overview page", task.page), ("the terms", task.terms), ("the licence notice", task.data_notice)]
    texts += [(f"the page “{page.title}”", page.body) for page in task.pages.all()]
    texts += [(f"the announcement “{post.title}”", post.body) for post in task.announcements.all()]
    posts = task.posts.filter(status=Post.Status.PUBLISHED).values_list("title", "body")
    texts.append(("the published questions and replies", "\n".join(text for post in posts for text in post)))
    versions = list(task.data_versions.all())
    texts += [
        ("the note on the training data", text) for item in versions for text in (item.note, item.withdrawal_reason)
    ]
    sources, targets = [_Source(description, text=text) for description, text in texts if text], []
    sources += [
        _Source(
            f"version {version.number} of the training data",
            files=(("train", version.archive),),
            is_validated=True,
        )
        for version in versions
        if version.number != task.data_version and version.withdrawn_at is None
    ]
    for path, digest in task.figures.items():
        sources.append(_Source(f"the figure “{path}”", files=((Path(path).name, digest),)))
    if task.shares_evaluator and (evaluator := task.evaluator):
        files = {"program": evaluator.program, "image": evaluator.image}
        sources.append(_Source("the shared evaluator", files=tuple(pair for pair in files.items() if pair[1])))
    for split in {split.name: split for split in [*task.splits.select_related("revision"), *new_splits]}.values():
        name, inputs, truth = split.name, split.revision.inputs, split.revision.truth
        shares_labels = name == SMOKE or split.truth_downloadable or not split.has_hidden_labels
        if shares_labels:
            sources.append(_Source(f"the split “{name}” and its truth", name, inputs, (("truth", truth),)))
        if split.inputs_downloadable:
            sources.append(_Source(f"the inputs of the split “{name}”", name, inputs, has_labels=False))
        targets.append(
            _Target(name, inputs, split.public_labels, truth, not split.inputs_downloadable, not shares_labels)
        )
    return _Snapshot(sources, targets)


def _check_changes(task: Task, before: _Snapshot, after: _Snapshot) -> list[str]:
    """Compare only the pairs with a new side, so that an overlap that is already there blocks no other change."""
    targets_by_source = {
        source: targets
        for source in after.sources
        if (
            targets := [
                target
                for target in after.targets
                if _could_disclose(source, target)
                and (target not in before.targets or not (source.is_validated or source in before.sources))
            ]
        )
    }
    if not targets_by_source:
        return []
    smoke_inputs = next(target.inputs for target in after.targets if target.name == SMOKE)
    keys = {
        source: _compute_cache_key(task, source, targets_by_source[source], smoke_inputs)
        for source in targets_by_source
    }
    notices = {source: _passed_comparisons.get(key) for source, key in keys.items()}
    if uncached := {source: targets for source, targets in targets_by_source.items() if notices[source] is None}:
        for source, source_notices in zip(uncached, _compare_sources(task, uncached, smoke_inputs), strict=True):
            notices[source] = _passed_comparisons[keys[source]] = source_notices
            if len(_passed_comparisons) > MAX_CACHED_COMPARISONS:
                _passed_comparisons.popitem(last=False)
    return [notice for source_notices in notices.values() for notice in source_notices or ()]


def _compute_cache_key(task: Task, source: _Source, targets: list[_Target], smoke_inputs: str) -> str:
    content: list[object] = [task.spec.kind, source.split, source.inputs, source.files, source.text]
    content += [(target.name, target.inputs, target.truth) for target in targets]
    if task.spec.kind_declaration.has_evaluator:  # no other kind reads them
        content.append(smoke_inputs)
    return hashlib.sha256(ascii(content).encode()).hexdigest()


def _compare_sources(task: Task, targets_by_source: dict[_Source, list[_Target]], smoke_inputs: str) -> list[list[str]]:
    """Return the notices of each source, or raise RuleViolationError if one discloses any of its targets."""
    with blobs.create_scratch_directory() as directory:

        @cache
        def fetch_blob(name: str, digest: str) -> Path:
            blobs.copy_blob(digest, path := directory / digest / name)
            return path

        comparisons = {}
        for index, (source, targets) in enumerate(targets_by_source.items()):
            paths = [fetch_blob(*file) for file in source.files]
            if source.text:
                paths.append(directory / str(index) / "text.txt")
                paths[-1].parent.mkdir()
                paths[-1].write_text(source.text, encoding="utf-8")
            inputs = fetch_blob("inputs", source.inputs) if source.inputs else None
            comparisons[SharedFiles(source.description, source.split, inputs, tuple(paths))] = [
                HiddenFiles(
                    target.name,
                    fetch_blob("inputs", target.inputs),
                    fetch_blob("truth", target.truth),
                    fetch_blob("inputs", smoke_inputs),
                )
                for target in targets
            ]
        try:
            check = partial(check_shared_files, task.spec.kind_declaration, comparisons)
            return run_isolated(check, file_name=f"{task.slug}.zip", limits=get_dataset_limits())
        except InputError as error:
            raise RuleViolationError(str(error)) from None


def _could_disclose(source: _Source, target: _Target) -> bool:
    return target.has_hidden_labels and source.split != target.name and (source.has_labels or target.has_hidden_inputs)
