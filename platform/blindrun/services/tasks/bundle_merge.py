"""The three-way merge of a pushed bundle with a task, which keeps the changes made in the browser or by the API.

A bundle may replace a value that an earlier push wrote, or that its hosting.lock shows was pulled. Any other value was
changed on the site without the bundle's author knowing: it stays, and if the bundle changes it too, that is a conflict.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

from blindrun.core.errors import PushConflictError
from blindrun.models import PushRecord, Task
from blindrun.services.tasks.site_values import (
    OVERVIEW,
    TITLE,
    Key,
    Values,
    compute_fingerprint,
    compute_fingerprints,
    format_key,
    read_site_values,
)
from blindrun_tasks.spec.hosting import HostingLock

_ABSENT = compute_fingerprint(None)
_MAX_LISTED_KEYS = 20


@dataclass
class Merge:
    """The `changes` to apply, in which None deletes a phase or a page, and the keys that keep the site's value."""

    record: PushRecord
    changes: Values = field(default_factory=dict)
    kept_keys: list[Key] = field(default_factory=list)
    adopted_keys: list[Key] = field(default_factory=list)  # the bundle was edited to have the site's value

    def list_notices(self) -> list[str]:
        if not self.kept_keys:
            return []
        return [
            f"Kept what was changed on the site: {_format_keys(self.kept_keys)}. "
            "`blindrun task pull --bundle --overwrite` updates your files."
        ]

    def save_record(self, task: Task, previous_values: Values) -> None:
        """Record the values that the push has written to `task`, which had `previous_values` before it."""
        before, after = compute_fingerprints(previous_values), compute_fingerprints(read_site_values(task))
        written = {key for key in before.keys() | after.keys() if before.get(key) != after.get(key)}
        self.record.revision += 1
        for key in written | set(map(format_key, self.adopted_keys)):
            self.record.values[key] = [after.get(key, _ABSENT), self.record.revision]
        self.record.save()


def create_lock(task: Task) -> HostingLock:
    """Return the hosting.lock of a bundle that is pulled from `task` now."""
    fingerprints = compute_fingerprints(read_site_values(task))
    return HostingLock(task=_get_lock_identifier(task), revision=_load_record(task).revision, fingerprints=fingerprints)


def merge_values(
    task: Task, declared: Values, lock: HostingLock | None, *, complete_sections: Collection[str], overwrite: bool
) -> Merge:
    """Compare `declared` with the locked `task`. Raise PushConflictError if both have changed a value.

    A phase or page is deleted if `declared` lacks it and `complete_sections` has its section. With `overwrite`, every
    declared value is applied.
    """
    site, merge, conflicts = read_site_values(task), Merge(_load_record(task)), []
    lock = lock if lock and lock.task == _get_lock_identifier(task) else None

    def get_pulled(key: Key) -> str | None:
        """Return the fingerprint of `key` in `lock`, unless a later push has written that key."""
        revision = merge.record.values.get(format_key(key), [_ABSENT, 0])[1]
        return lock.fingerprints.get(format_key(key), _ABSENT) if lock and lock.revision >= revision else None

    def get_written(key: Key) -> str:
        return str(merge.record.values.get(format_key(key), [_ABSENT])[0])

    def is_replaceable(key: Key) -> bool:
        current, pulled = compute_fingerprint(site.get(key)), get_pulled(key)
        # A value that was pulled and then changed back on the site equals its record, although no push wrote it.
        return overwrite or current == (pulled or get_written(key))

    deleted = {key: None for key in site if len(key) == 2 and key[0] in complete_sections and key not in declared}
    for key, value in (declared | deleted).items():
        if key[0] == "phases" and len(key) == 3 and key[:2] not in site:
            if key[:2] in merge.changes:
                merge.changes[key] = value
            continue
        fingerprint = compute_fingerprint(value)
        affected_keys = [other for other in site if other[:2] == key] if key in deleted else [key]
        if fingerprint == compute_fingerprint(site.get(key)):
            merge.adopted_keys += [key] * (fingerprint not in (get_pulled(key), get_written(key)))
        elif all(map(is_replaceable, affected_keys)) or (key[0] == "downloads" and key not in site):
            merge.changes[key] = value
        elif fingerprint == (get_pulled(key) or get_written(key)):
            merge.kept_keys.append(key)
        else:
            conflicts.append(key)
    if conflicts:
        raise PushConflictError(
            f"These were changed both on the site and in the bundle: {_format_keys(conflicts)}. Nothing was changed. "
            "Get the site's values with `blindrun task pull --bundle --overwrite`, or push with --overwrite."
        )
    return merge


def _load_record(task: Task) -> PushRecord:
    """Return the record of `task`. For one from before such records, derive it from the audit log."""
    if record := PushRecord.objects.filter(task=task).first():
        return record
    edits = task.audit_entries.filter(action__regex=r"^Changed the (title|overview|limit)")
    values = {} if edits.exists() else read_site_values(task)
    pushed = {key: value for key, value in values.items() if key in (TITLE, OVERVIEW) or key[0] in ("limits", "models")}
    return PushRecord(task=task, values={key: [value, 0] for key, value in compute_fingerprints(pushed).items()})


def _get_lock_identifier(task: Task) -> str:
    return f"{task.slug} {int(task.created_at.timestamp())}"


def _format_keys(keys: list[Key]) -> str:
    return "; ".join(map(format_key, keys[:_MAX_LISTED_KEYS])) + "; …" * (len(keys) > _MAX_LISTED_KEYS)
