"""Downloading a system into a directory: its files, and system.json, which describes its stages."""

import json
import re
from pathlib import Path

from pydantic import ValidationError

from blindrun.client.api_client import ApiClient
from blindrun.client.links import download_new_file, resolve_link
from blindrun.core.schemas.systems import SystemOut
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.writers import write_atomically

MANIFEST_FILE = "system.json"


def resolve_system(reference: str) -> tuple[ApiClient, str]:
    """Return a client and the API path for `reference`: a submission's ID, or a published system's link or key."""
    if re.fullmatch("[0-9]{1,15}", reference):
        return ApiClient(), f"submissions/{reference}/system"
    return resolve_link(reference, "systems")


def download_system(client: ApiClient, path: str, system: SystemOut, directory: Path) -> None:
    """Download the files of `system` from the API `path` into `directory`. An interrupted download is continued."""
    if directory.exists() and not (directory.is_dir() and _can_hold(directory, system)):
        raise InputError(f"{directory} is not empty. Set --output to a new directory, so that nothing is overwritten.")
    directory.mkdir(parents=True, exist_ok=True)
    with write_atomically(directory / MANIFEST_FILE) as temporary_path:
        temporary_path.write_text(json.dumps(system.get_received_json(), indent=1) + "\n")
    for name, file in system.files.items():
        if not (directory / name).exists():
            download_new_file(client, f"{path}/{name}", directory / name, sha256=file.sha256)


def read_system(directory: Path) -> SystemOut:
    """Return the system that `download_system` wrote to `directory`. Raise InputError if a file is missing."""
    system = _read_manifest(directory)
    if missing := [name for name in system.files if not (directory / name).is_file()]:
        raise InputError(f"{directory} lacks {missing[0]}. Run `blindrun system download` again to complete it.")
    return system


def _read_manifest(directory: Path) -> SystemOut:
    path = directory / MANIFEST_FILE
    if not path.is_file():
        raise InputError(f"{directory} has no {MANIFEST_FILE}. `blindrun system download` writes such a directory.")
    try:
        return SystemOut.model_validate_json(path.read_text(encoding="utf-8-sig", errors="replace"), extra="ignore")
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"]))
        raise InputError(f"{path} is invalid{f' at {location}' if location else ''}: {first_error['msg']}.") from None


def _can_hold(directory: Path, system: SystemOut) -> bool:
    """Return whether `directory` is empty, or has an earlier download of the files of `system`."""
    if not (directory / MANIFEST_FILE).exists():
        return not any(directory.iterdir())
    earlier = _read_manifest(directory)
    return (earlier.submission, earlier.files, earlier.stages) == (system.submission, system.files, system.stages)
