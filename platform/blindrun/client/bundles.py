"""Downloading a task's starter kit or bundle (`task pull`), and uploading a bundle (`task push`)."""

import filecmp
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from blindrun.client.api_client import ApiClient, SiteError, get_task_path
from blindrun.client.terminal import print_status
from blindrun.core.errors import ErrorCode
from blindrun.core.schemas.account import AccountOut
from blindrun.core.schemas.tasks import TaskOut, TaskPushOut
from blindrun.core.schemas.teams import TeamOut
from blindrun_tasks.bundle import pack_bundle
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import unpack_archive
from blindrun_tasks.formats.writers import write_atomically
from blindrun_tasks.spec.bundle_layout import MAX_BUNDLE_BYTES, MAX_BUNDLE_FILES
from blindrun_tasks.spec.hosting import LOCK_FILE


class PullResult(NamedTuple):
    written_count: int
    conflicting_paths: list[str]


def pull_task(
    client: ApiClient, slug: str, output_directory: Path, *, whole_bundle: bool, overwrite: bool = False
) -> PullResult:
    """Write the task's files that `output_directory` lacks. With `overwrite`, also replace those that differ."""
    task = client.get(get_task_path(slug), TaskOut)
    if task.data_licence:
        print_status(f"The data's licence is {task.data_licence}.\n{task.data_notice}".strip())
    if not (task.team or task.organiser or task.public_data):
        client.get(f"{get_task_path(slug)}/team", TeamOut)  # raises the error that explains how to join a team
    with tempfile.TemporaryDirectory(prefix="blindrun-") as temporary_directory:
        archive = Path(temporary_directory, "bundle.zip" if whole_bundle else "starter-kit.zip")
        unpacked_directory = Path(temporary_directory, "files")
        client.download_file(f"{get_task_path(slug)}/data/{archive.name}", archive)
        unpack_archive(archive, unpacked_directory, max_bytes=MAX_BUNDLE_BYTES, max_files=MAX_BUNDLE_FILES)
        written_count = 0
        conflicting_paths: list[str] = []
        output_directory.mkdir(parents=True, exist_ok=True)
        lock_path = unpacked_directory / LOCK_FILE
        for source in sorted(unpacked_directory.rglob("*"), key=lambda path: (path == lock_path, path)):
            target = output_directory / source.relative_to(unpacked_directory)
            # The lock says that the other files have the site's values, so it is written last, and only if they do.
            if source == lock_path and conflicting_paths:
                continue
            is_current = source.is_file() and target.is_file() and filecmp.cmp(source, target, shallow=False)
            is_replaceable = (overwrite or source == lock_path) and target.is_file() and not is_current
            if source.is_dir():
                target.mkdir(exist_ok=True)
            elif is_replaceable or not os.path.lexists(target):
                # Otherwise the next pull would treat a truncated file as one that the user has edited.
                with write_atomically(target) as temporary_path:
                    shutil.move(source, temporary_path)
                written_count += 1
            elif not is_current:
                conflicting_paths.append(str(target))
    return PullResult(written_count, conflicting_paths)


def push_task(
    client: ApiClient,
    bundle: Path,
    slug: str,
    *,
    publish: bool,
    release: bool,
    note: str = "",
    allow_disclosure: bool = False,
    overwrite: bool = False,
) -> TaskPushOut:
    """Upload `bundle`. Update the task `slug` if that is set and exists, and otherwise create a task."""
    if not bundle.exists():
        raise InputError(f"{bundle} does not exist.")
    task = _find_task(client, slug) if slug else None
    if task and not task.organiser:
        raise InputError(f"You do not organise the task {slug}. Choose another --slug.")
    if task and (publish or release):
        raise InputError(
            "--publish and --release are for a new task. Use the organisers' pages or `blindrun organise`."
        )
    if not (task or client.get("me", AccountOut).may_create_tasks):
        raise InputError("Your account is not allowed to create tasks. Ask the site's admin to approve it.")
    with open_packed(bundle) as archive:
        if task:
            return client.upload_file(
                "PUT",
                f"{get_task_path(slug)}/bundle",
                TaskPushOut,
                archive,
                note=note or None,
                allow_disclosure=allow_disclosure,
                overwrite=overwrite,
            )
        try:
            return client.upload_file(
                "POST",
                "tasks",
                TaskPushOut,
                archive,
                slug=slug,
                published=publish,
                released=release,
                allow_disclosure=allow_disclosure,
            )
        except SiteError as error:
            if slug or error.code != ErrorCode.SLUG_TAKEN:
                raise
            raise SiteError(f"{error} Give --slug: a new name, or that task's own to update it.") from None


def push_edition(
    client: ApiClient,
    slug: str,
    bundle: Path,
    *,
    new_slug: str,
    title: str,
    keep_overview: bool,
    allow_disclosure: bool,
) -> TaskPushOut:
    """Upload `bundle` as the task `new_slug`, a new edition of the task `slug`."""
    if not bundle.exists():
        raise InputError(f"{bundle} does not exist.")
    if not client.get(get_task_path(slug), TaskOut).organiser:
        raise InputError(f"You do not organise the task {slug}, so you cannot start an edition of it.")
    if _find_task(client, new_slug):
        raise InputError(f"There is already a task {new_slug}. Choose another --slug.")
    with open_packed(bundle) as archive:
        params = {
            "new_slug": new_slug,
            "title": title,
            "keep_overview": keep_overview,
            "allow_disclosure": allow_disclosure,
        }
        return client.upload_file("POST", f"{get_task_path(slug)}/editions", TaskPushOut, archive, **params)


@contextmanager
def open_packed(bundle: Path) -> Iterator[Path]:
    """Yield `bundle` if it is an archive, or else a temporary archive of that directory."""
    with tempfile.TemporaryDirectory(prefix="blindrun-") as temporary_directory:
        archive = Path(temporary_directory, "bundle.zip") if bundle.is_dir() else bundle
        if bundle.is_dir():
            pack_bundle(bundle, archive)
        yield archive


def _find_task(client: ApiClient, slug: str) -> TaskOut | None:
    try:
        return client.get(get_task_path(slug), TaskOut)
    except SiteError as error:
        if error.status != 404:
            raise
        return None
