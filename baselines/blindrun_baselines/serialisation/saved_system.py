"""A saved system's directory: `system.json`, which states the format, and the file that holds the system."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.serialisation import FORMAT_VERSION, format_1
from blindrun_baselines.serialisation.archive import read_archive, write_archive
from blindrun_baselines.serialisation.stored_type import UnsupportedValueError
from blindrun_baselines.serialisation.system_types import identify_system
from blindrun_tasks.formats.writers import write_atomically

SUMMARY_FILE = "system.json"
ARCHIVE_FILE = "system.zip"


def save_system(system: Any, directory: Path) -> None:
    """Write `system` to `directory`. An earlier save there stays loadable until this one is complete."""
    try:
        write_archive(directory / ARCHIVE_FILE, system)
    except UnsupportedValueError as error:
        raise BaselineError(
            f"Cannot save this {type(system).__name__}: it contains {error}, and a saved system stores only data. "
            "Convert it to arrays, lists or dicts in __getstate__, and restore it in __setstate__."
        ) from None
    options = {field.name: getattr(system, field.name) for field in dataclasses.fields(system)}
    summary = {"format": FORMAT_VERSION, "system": identify_system(type(system))["name"], "options": options}
    with write_atomically(directory / SUMMARY_FILE) as temporary_path:
        temporary_path.write_text(json.dumps(summary, indent=2, default=str, skipkeys=True) + "\n")
    (directory / format_1.PICKLE_FILE).unlink(missing_ok=True)


def load_system[T](expected_class: type[T], directory: Path) -> T:
    """Read the system in `directory`, which must be an instance of `expected_class`. Nothing is written."""
    try:
        system = _read_system(expected_class, directory)
    except BaselineError as error:
        raise BaselineError(f"Cannot load the system in {directory}. {error}") from None
    except ImportError:
        raise
    except Exception as error:  # corrupt data can fail in any library's constructor
        raise BaselineError(
            f"{directory} does not contain a complete saved system ({type(error).__name__}: {error}). "
            "Check the path, copy the directory again, or train and save the system again."
        ) from error
    if not isinstance(system, expected_class):
        raise BaselineError(f"{directory} contains a {type(system).__name__}; expected a {expected_class.__name__}.")
    return system


def _read_system(expected_class: type, directory: Path) -> Any:
    summary = json.loads((directory / SUMMARY_FILE).read_bytes())
    if summary["format"] == FORMAT_VERSION:
        return read_archive(directory / ARCHIVE_FILE, expected_class)
    if summary["format"] == 1:
        return format_1.read_system(directory, summary, expected_class)
    raise BaselineError(
        f"{SUMMARY_FILE} states format {summary['format']!r}; expected 1 or {FORMAT_VERSION}. "
        "If a later Blindrun saved it, upgrade this one."
    )
