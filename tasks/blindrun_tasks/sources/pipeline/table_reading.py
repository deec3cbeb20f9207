"""A split's reading.yaml: how its table was read, so that a corrected copy of that table can be read alike."""

from collections.abc import Mapping
from pathlib import Path

import yaml
from pydantic import ValidationError

from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.yaml_files import format_validation_error, read_yaml
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.pipeline.corpus import Subtask
from blindrun_tasks.spec.bundle_layout import READING_FILE
from blindrun_tasks.spec.section import Section

# The options without which a table's cells are not the task's labels and groups.
_CONVERTING_OPTIONS = ("label_map", "threshold", "group_column", "dataset", "sheet", "encoding")


class ReadingOptions(Section):
    """The fields of `Options` that decide what a row of a table means."""

    text_column: str = "text"
    id_column: str | None = None
    group_column: str | None = None
    context_columns: tuple[str, ...] = ()
    slices: tuple[str, ...] = ()
    label_map: tuple[str, ...] = ()
    threshold: float | None = None
    dataset: str | None = None
    sheet: str | None = None
    encoding: str | None = None


class TableReading(Section):
    options: ReadingOptions
    tracks: dict[str, Subtask]


def format_reading(options: Options, tracks: Mapping[str, Subtask], *, has_class_names: bool) -> str:
    """Return reading.yaml for the subtasks of `tracks`, or "" if the table has the task's own labels or is none.

    `has_class_names` tells whether class indices were replaced by their names.
    """
    is_converted = has_class_names or any(getattr(options, name) not in (None, ()) for name in _CONVERTING_OPTIONS)
    is_converted |= options.text_column.isdigit() or not all(subtask.target.is_class for subtask in tracks.values())
    if not is_converted or not all(subtask.columns for subtask in tracks.values()):
        return ""
    values = {name: getattr(options, name) for name in ReadingOptions.model_fields}
    reading = TableReading(options=ReadingOptions.model_validate(values), tracks=dict(tracks))
    return yaml.safe_dump(reading.model_dump(mode="json", exclude_defaults=True), allow_unicode=True, sort_keys=False)


def load_reading(split_directory: Path) -> TableReading | None:
    """Return the reading.yaml in `split_directory`, or None if it has none."""
    if not (split_directory / READING_FILE).is_file():
        return None
    try:
        return TableReading.model_validate(read_yaml(split_directory / READING_FILE))
    except ValidationError as error:
        raise InputError(format_validation_error(error, READING_FILE)) from None
