"""Preparing a bundle from uploaded files in several steps. Only the uploader can access the files meanwhile."""

import re
import shutil
from dataclasses import fields
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from django.utils import timezone

from blindrun.access.permissions import can_create_task, is_organiser, require_permission
from blindrun.core.errors import RuleViolationError
from blindrun.core.formatting import sanitise_for_database
from blindrun.isolation.calls import read_dataset
from blindrun.models import Preparation, Task, User
from blindrun.models.tasks import SMOKE
from blindrun.services.tasks.splits import check_test_set
from blindrun.storage import blobs
from blindrun_tasks.core.formatting import format_examples
from blindrun_tasks.core.messages import OptionRef, render_message
from blindrun_tasks.core.normalisation import normalise_label
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import is_ignored_name, unpack_archive
from blindrun_tasks.formats.tables.json_lines import iter_input_chunks
from blindrun_tasks.sources.catalogue import SOURCES, Options, prepare
from blindrun_tasks.sources.generic.training_table import TRAINING_TABLE, prepare_test_table
from blindrun_tasks.spec import find_track
from blindrun_tasks.spec.bundle_layout import ITEMS_FILE, MAX_BUNDLE_BYTES, MAX_BUNDLE_FILES

BUNDLE = "bundle"
MAIN_FILE = "files"
RETENTION_PERIOD = timedelta(days=7)
MAX_PENDING_PREPARATIONS = 20
OPTIONS = {option.name: option for option in fields(Options)}
FILE_OPTIONS = [name for name, option in OPTIONS.items() if option.type in (Path | None, tuple[Path, ...])]


def start_preparation(
    user: User, task: Task | None, source: str, path: Path, *, name: str, previous_edition: Task | None = None
) -> Preparation:
    if task:
        require_permission(user, is_organiser, task)
    else:
        require_permission(user, can_create_task)
    if source != BUNDLE and source not in SOURCES:
        raise RuleViolationError("Choose one of the listed formats.")
    if user.preparations.count() >= MAX_PENDING_PREPARATIONS:
        raise RuleViolationError(
            f"You can have at most {MAX_PENDING_PREPARATIONS} pending uploads. Use or discard one first."
        )
    preparation = Preparation.objects.create(
        user=user, task=task, previous_edition=previous_edition, source=source, name=sanitise_for_database(name)
    )
    shutil.rmtree(preparation.directory, ignore_errors=True)
    attach_file(preparation, MAIN_FILE, path, name=name)
    return preparation


def attach_file(preparation: Preparation, role: str, path: Path, *, name: str) -> None:
    """Copy `path` into `preparation` as the file for `role`.

    It keeps `name`, from which sources infer language and split.
    """
    detach_file(preparation, role)
    (directory := preparation.directory / role).mkdir(parents=True)
    shutil.copyfile(path, directory / sanitise_file_name(name))


def sanitise_file_name(name: str) -> str:
    return re.sub(r"[^\w. (),&+-]", "_", name).encode()[-200:].decode(errors="ignore").lstrip(". ") or "upload"


def detach_file(preparation: Preparation, role: str) -> None:
    shutil.rmtree(preparation.directory / role, ignore_errors=True)


def get_attached_file(preparation: Preparation, role: str) -> Path | None:
    return next((preparation.directory / role).glob("*"), None)


def get_main_file(preparation: Preparation) -> Path:
    if path := get_attached_file(preparation, MAIN_FILE):
        return path
    raise RuleViolationError("The uploaded file no longer exists. Discard this upload, and start again.")


def is_test_table(preparation: Preparation) -> bool:
    """Return whether `preparation` adds a single table as a test set. Other sources read a complete release."""
    return preparation.task_id is not None and preparation.source == "table"


def get_option_names(preparation: Preparation) -> list[str]:
    """Return the names of the source options that apply to `preparation`."""
    unused = {"title", "positive"} if preparation.task_id and preparation.source != "bias" else set()
    unused |= {"resources"} if preparation.task_id else set()
    unused |= {"dev", "test", "test_share", "split_column", "seed", "kind"} if is_test_table(preparation) else set()
    offered = () if preparation.source == BUNDLE else SOURCES[preparation.source].options
    return [name for name in offered if name not in unused]


def prepare_bundle(preparation: Preparation, options: dict[str, Any]) -> None:
    """Build and validate the bundle of `preparation`, and save its report. `options` are saved even if that fails."""
    preparation.options, bundle_path = options, preparation.directory / "bundle.zip"
    clear_report(preparation)
    option_values: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in options.items()
    }
    option_values |= {name: get_attached_file(preparation, name) for name in FILE_OPTIONS}
    upload = get_main_file(preparation)
    task = preparation.task
    try:
        with blobs.create_scratch_directory() as temporary_directory:
            option_values["resources"] = _unpack_resources(
                option_values["resources"], preparation.directory / "unpacked"
            )
            source_options = Options(**option_values)
            if task and is_test_table(preparation):
                _require_input_fields(task, source_options)
                blobs.extract_zip(task.splits.get(name=SMOKE).revision.train, temporary_directory / "train")
                arguments = (task.spec, temporary_directory / "train", upload, bundle_path, source_options)
                report = read_dataset(partial(prepare_test_table, *arguments), upload)
            else:
                report = read_dataset(partial(prepare, preparation.source, upload, bundle_path, source_options), upload)
        parts, notices = list(report.counts), report.notices
        if task:
            parts = [part for part in parts if part.startswith("test")]
            notices = [notice for notice in notices if TRAINING_TABLE not in notice]
            _require_known_labels(task, {part: report.counts[part] for part in parts})
            notices += check_test_set(task, bundle_path)
    except InputError as error:
        raise RuleViolationError(render_for_form(str(error), preparation)) from None
    counts = [
        (
            part,
            report.get_item_count(part),
            [(sanitise_for_database(label), count) for label, count in sorted(report.counts[part].items())],
        )
        for part in parts
    ]
    notices = [render_for_form(notice, preparation) for notice in dict.fromkeys(notices)]
    preparation.report = {"counts": counts, "notices": notices, "unit": report.unit}
    preparation.save()


def list_input_fields(task: Task) -> list[str]:
    """Return the fields besides the id and the text that the inputs of `task` have, as its smoke split shows."""
    return read_input_fields(task.splits.get(name=SMOKE).revision.inputs)


def read_input_fields(inputs: str) -> list[str]:
    """Return the fields besides the id and the text of the first item in the blob `inputs`."""
    with blobs.open_unzipped(inputs) as directory:
        chunks = iter_input_chunks(directory / ITEMS_FILE) if (directory / ITEMS_FILE).is_file() else ()
        first_item = next((item for _, items in chunks for item in items), {})
    return [name for name in first_item if name not in ("id", "text", "tracks")]


def _require_input_fields(task: Task, options: Options) -> None:
    """Raise InputError unless `options` select a context column for each further field of the inputs of `task`."""
    if missing := [name for name in list_input_fields(task) if name not in options.context_columns]:
        raise InputError(
            t"The task's inputs have the field {format_examples(missing)}, which this test set lacks, so systems "
            t"that read it would fail. Select a column of that name under {OptionRef('context')}."
        )


def _require_known_labels(task: Task, counts: dict[str, dict[str, int]]) -> None:
    """Raise InputError if `counts`, those of a report, have a class that is not a label of `task`.

    Bundle validation would instead cite rows of a shuffled file that the organiser has never seen.
    """
    labels = [
        label
        for part, label_counts in counts.items()
        if (
            find_track(task.spec.tracks, part.partition("/")[2]) or task.spec.tracks[0]
        ).kind_declaration.target.is_class
        for label in label_counts
    ]
    known_labels = dict.fromkeys(label for track in task.spec.tracks for label in track.labels)
    keys = set(map(normalise_label, known_labels))
    is_from_table = task.spec.kind_declaration.is_prepared_from_table
    if is_from_table and (unknown_labels := [label for label in labels if normalise_label(label) not in keys]):
        raise InputError(
            t"The test set has {format_examples(unknown_labels)}, "
            t"and the task's labels are {format_examples(known_labels, 20)}. "
            t"Add OLD=NEW to {OptionRef('map')} to rename a label, or OLD= to leave its rows out."
        )


def _unpack_resources(upload: Path | None, directory: Path) -> tuple[Path, ...]:
    """Return the resource paths in `upload`. The form accepts one file, so a zip is unpacked to `directory`."""
    shutil.rmtree(directory, ignore_errors=True)
    if upload is None or upload.suffix.lower() != ".zip":
        return (upload,) if upload else ()
    unpack_archive(upload, directory, max_bytes=MAX_BUNDLE_BYTES, max_files=MAX_BUNDLE_FILES)
    return tuple(path for path in sorted(directory.iterdir()) if not is_ignored_name(path.name))


def clear_report(preparation: Preparation) -> None:
    preparation.report = None
    preparation.save()
    (preparation.directory / "bundle.zip").unlink(missing_ok=True)


def get_prepared_bundle(preparation: Preparation) -> Path:
    if preparation.source == BUNDLE:
        return get_main_file(preparation)
    if preparation.report is None:
        raise RuleViolationError("Read the files first.")
    return preparation.directory / "bundle.zip"


def delete_preparation(preparation: Preparation) -> None:
    shutil.rmtree(preparation.directory, ignore_errors=True)
    preparation.delete()


def sweep_preparations() -> None:
    for preparation in Preparation.objects.filter(created_at__lt=timezone.now() - RETENTION_PERIOD):
        delete_preparation(preparation)


def get_option_label(name: str) -> str:
    return f"{name} file".capitalize() if name in FILE_OPTIONS else name.replace("_", " ").capitalize()


def render_for_form(message: str, preparation: Preparation | None = None) -> str:
    """Return `message` with the form's label for each option, and without the upload directories of `preparation`."""
    labels = {
        option.metadata["flag"].removeprefix("--"): f"“{get_option_label(name)}”" for name, option in OPTIONS.items()
    }
    text = render_message(message, labels)
    for directory in preparation.directory.glob("*/") if preparation else ():
        text = text.replace(f"{directory}/", "")
    return sanitise_for_database(text)
