"""The evaluator kind: any other task, scored by the organiser's image in TIRA's or Codabench's convention.

This module validates a bundle and prepares an evaluator's input. The sandbox runs it; `evaluation` reads its output.
"""

import shutil
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from blindrun_tasks.core.formatting import format_count, quote_value
from blindrun_tasks.data.results import TrackScore
from blindrun_tasks.data.truth import Truth
from blindrun_tasks.errors import EvaluatorError, InputError, PredictionError
from blindrun_tasks.formats.archives import is_packed_directory, list_visible_files, open_unpacked
from blindrun_tasks.formats.yaml_files import read_yaml
from blindrun_tasks.kinds.evaluator.blocks import load_blocks, read_prediction_files, write_plan
from blindrun_tasks.kinds.evaluator.evaluation import read_evaluation as read_evaluation
from blindrun_tasks.kinds.evaluator.per_item import load_items
from blindrun_tasks.spec import TaskSpec
from blindrun_tasks.spec.bundle_layout import Bundle
from blindrun_tasks.statistics.intervals import MIN_GROUPS
from blindrun_tasks.validation.hidden_data import check_evaluator_leaks

ENCLOSING_DIRECTORY_HINT = (
    "All the submitted files are inside one enclosing directory. Unless the task's page asks for that, put them at the "
    "top level: zip the files, not their directory."
)


@dataclass(frozen=True)
class Evaluator:
    convention: str
    image: Path | None  # None if the program runs in a runtime
    program: Path | None
    command: str


def find_evaluator(bundle: Bundle) -> Evaluator:
    """Return the evaluator's image, program and command in `bundle`. Raise InputError if one is missing."""
    assert bundle.spec.evaluator is not None
    directory, declared = bundle.root / "evaluator", bundle.spec.evaluator
    images = [path for path in directory.glob("image.*") if path.is_file()]
    program = directory / "program" if (directory / "program").is_dir() else None
    if len(images) > 1 or not (images or program):
        raise InputError(
            "The bundle needs one evaluator/image.tar from `docker save`, or Python code in evaluator/program/."
        )
    if images and declared.runtime:
        raise InputError(f"The evaluator has both an image and `runtime: {declared.runtime}`. Remove one of them.")
    command = declared.command
    if not command and declared.convention == "codabench":
        files = [*directory.glob("program/metadata.yaml"), *directory.glob("program/metadata")]
        metadata = read_yaml(files[0]) if files else None
        command = metadata.get("command", "") if isinstance(metadata, dict) else ""
        if not command or not isinstance(command, str):
            raise InputError("A Codabench evaluator needs evaluator/program/metadata.yaml with a `command:` line.")
    if not (images or command):
        raise InputError("An evaluator without evaluator/image.tar needs a `command` in task.yaml.")
    return Evaluator(declared.convention, images[0] if images else None, program, command)


def check_data(bundle: Bundle, truths: Mapping[str, Truth]) -> list[str]:
    is_code = find_evaluator(bundle).image is None
    for split in bundle.spec.splits:
        if not bundle.get_truth_path(split).is_dir() or not list_visible_files(bundle.get_truth_path(split)):
            raise InputError(f"splits/{split}/truth/ must be a directory with the files that the evaluator reads.")
    warning = "Only your evaluator can read this truth, so check for yourself that the inputs do not leak it."
    item_warnings = (check_items(bundle.spec, bundle.split_dir(split)) for split in bundle.spec.splits)
    code_notice = "There is no evaluator/image.tar, so the evaluator's program runs in a Python runtime of the site."
    return [warning, *[code_notice] * is_code, *filter(None, item_warnings), *check_evaluator_leaks(bundle)]


def check_items(spec: TaskSpec, split_directory: Path) -> str:
    """Raise InputError if the evaluator's statistics cannot find the items of a split. Return a warning, or ""."""
    if spec.evaluator is None or not spec.evaluator.has_statistics:
        return ""
    name, jackknife = quote_value(split_directory.name), spec.evaluator.jackknife
    try:
        if jackknife:
            group_count = load_blocks(jackknife, split_directory).group_count
        else:
            tracks = load_items(spec, split_directory).values()
            group_count = min(int(items.slicings[0].group_counts[0]) for items in tracks)
    except InputError as error:
        key = "jackknife.truth" if jackknife else "per_item"
        raise InputError(t"The truth of the split {name} does not match `{key}`. {error}") from None
    if group_count >= MIN_GROUPS:
        return ""
    return f"The split {name} has {format_count(group_count, 'group')}, and intervals need {MIN_GROUPS}."


def check_format(spec: TaskSpec, predictions: Path, track: str | None) -> None:
    with tempfile.TemporaryDirectory() as directory:
        copy_predictions(spec, predictions, Path(directory))
        if spec.evaluator and spec.evaluator.jackknife:
            read_prediction_files(spec.evaluator.jackknife, Path(directory))


def score_predictions(truth: Truth, predictions: Path, track: str | None) -> list[TrackScore]:
    raise InputError("Only the task's own evaluator can score this.")


def copy_predictions(spec: TaskSpec, predictions: Path, directory: Path) -> None:
    """Copy `predictions`, a file, directory or archive, into the new `directory`.

    A single compressed file is not decompressed.
    """
    max_bytes, max_files = spec.limits.output_bytes, spec.limits.output_files
    try:
        with open_unpacked(
            predictions, max_bytes=max_bytes, max_files=max_files, should_unpack=is_packed_directory
        ) as path:
            root, files = (path, list_visible_files(path)) if path.is_dir() else (path.parent, [path])
            while (
                spec.evaluator
                and spec.evaluator.drop_enclosing_directory
                and has_enclosing_directory([file.relative_to(root).as_posix() for file in files])
            ):
                root /= files[0].relative_to(root).parts[0]
            for file in files:
                (target := directory / file.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target)
    except InputError as error:
        raise PredictionError(str(error)) from None
    if not files:
        raise PredictionError("There are no predictions. Write the files that the task's page names to $outputDir.")


def has_enclosing_directory(names: Collection[str]) -> bool:
    """Return whether the files with the relative paths `names` are all inside one directory."""
    return len({name.partition("/")[0] for name in names}) == 1 and all("/" in name for name in names)


def write_evaluator_input(spec: TaskSpec, predictions: Path, directory: Path, split_directory: Path | None) -> None:
    """Write what a worker needs of `predictions` into `directory`.

    That is their files or, for a jackknife on the split in `split_directory`, those in run/ and the plan in plan/.
    """
    assert spec.evaluator is not None
    if spec.evaluator.jackknife is None:
        copy_predictions(spec, predictions, directory)
        return
    assert split_directory is not None
    try:
        blocks = load_blocks(spec.evaluator.jackknife, split_directory)
    except InputError as error:
        raise EvaluatorError(t"The truth does not match `jackknife.truth` in task.yaml. {error}") from None
    copy_predictions(spec, predictions, directory / "run")
    write_plan(blocks, directory / "run", directory / "plan")
