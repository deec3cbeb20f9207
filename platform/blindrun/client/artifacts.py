"""The artifact of a submission: detecting whether it is an image, code or predictions, and packing predictions."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from blindrun.client.terminal import print_status
from blindrun.core.digests import compute_sha256
from blindrun_runners.errors import ImageError
from blindrun_runners.images.contents import iter_archive_members
from blindrun_runners.images.streams import CORRUPTION_ERRORS
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import list_visible_files, write_zip

ArtifactKind = Literal["image", "code", "predictions"]
PREDICTION_SUFFIXES = (
    ".jsonl",
    ".ndjson",
    ".json",
    ".csv",
    ".tsv",
    ".txt",
    ".xlsx",
    ".xml",
    ".zip",
    ".parquet",
    ".npy",
)
PROGRAM_SUFFIXES = (".py", ".ipynb", ".sh", ".r")
EVALUATOR_INPUT_SUFFIXES = (".npz", ".gz", ".arrow", ".feather", ".conll", ".conllu", ".trec", ".run", ".pred", ".out")
# Files with a suffix of predictions that do not make a directory of code ambiguous.
CONFIGURATION_PATTERNS = ("requirements*.txt", "constraints*.txt", "license.txt", "readme.txt", "tracks.json")
ARCHIVE_SUFFIXES = (".tar", ".gz", ".tgz", ".xz", ".zst")


@dataclass(frozen=True)
class Artifact:
    """A file to upload, an archive that the site has stored, or an image in a registry."""

    sha256: str  # the reference itself, if only the site can resolve its digest
    size: int = 0
    path: Path | None = None  # None if the site has these bytes already, or fetches them
    has_default_command: bool = True
    reference: str = ""
    is_pushed: bool = False
    error_prefix: str = ""  # printed before the site's message if it rejects the artifact


def detect_kind(source: str, accepts: str, max_predictions_bytes: int) -> ArtifactKind:
    """Return the kind of `source`, a path or an image's name. `accepts` is the phase's setting of that name."""
    path = Path(source)
    if not source.strip():
        raise InputError("Name a directory of code, an image, an archive or a predictions file.")
    if not path.exists():
        if source.startswith((".", "/", "~")) or path.suffix.lower() in PREDICTION_SUFFIXES + ARCHIVE_SUFFIXES:
            raise InputError(f"There is no file or directory {source}.")
        return "image"
    if path.is_dir():
        return _detect_directory_kind(path, accepts)
    if path.suffix.lower() == ".zip" and accepts == "image":
        return "code"
    if path.suffix.lower() in PREDICTION_SUFFIXES:
        return "predictions"
    if path.suffix.lower() in PROGRAM_SUFFIXES:
        raise InputError(f"{source} is a program. Submit the directory that contains it, as in the starter kit.")
    if accepts == "image" or find_dockerfile(path) or path.stat().st_size > max_predictions_bytes:
        return "image"
    try:
        member_names = (Path(member.name).name for member, _ in iter_archive_members(path))
        return "image" if "manifest.json" in member_names else "predictions"
    except (ImageError, *CORRUPTION_ERRORS):
        return "predictions"


def _detect_directory_kind(directory: Path, accepts: str) -> ArtifactKind:
    has_dockerfile = find_dockerfile(directory) is not None
    if has_dockerfile and shutil.which("docker"):
        return "image"
    from blindrun.code.selection import iter_files

    paths = list(iter_files(directory.resolve())) if accepts != "predictions" else []
    has_code = any(path.suffix == ".py" for path in paths)
    if has_dockerfile:
        if has_code:
            print_status(f"Docker is not installed, so {directory} is submitted as code, without its Dockerfile.")
        return "code" if has_code else "image"
    if accepts == "image" and not has_code:
        raise InputError(
            f"The directory {directory} has no Dockerfile and no Python file, and this phase accepts no predictions. "
            "For code in another language, add --code and --command."
        )
    if has_code and accepts != "image" and any(map(_may_be_predictions, [*directory.iterdir(), *paths])):
        print_status(f"{directory} has both Python and data files, and counts as predictions. For code, add --code.")
        return "predictions"
    return "code" if has_code else "predictions"


def _may_be_predictions(path: Path) -> bool:
    is_configuration = any(path.match(pattern, case_sensitive=False) for pattern in CONFIGURATION_PATTERNS)
    has_data_suffix = path.suffix.lower() in (*PREDICTION_SUFFIXES, *EVALUATOR_INPUT_SUFFIXES)
    return has_data_suffix and not (is_configuration or path.name.startswith("."))


def create_predictions_artifact(path: Path, temporary_directory: Path, max_bytes: int) -> Artifact:
    """Return the artifact of the predictions at `path`. A directory is zipped into `temporary_directory`."""
    if path.is_dir():
        files = list_visible_files(path)
        if not files or sum(file.stat().st_size for file in files) > max_bytes:
            raise InputError(f"{path} has no Dockerfile, so it must contain predictions: {max_bytes >> 20} MB at most.")
        with (temporary_directory / "predictions.zip").open("wb") as stream:
            write_zip(stream, path, files)
        path = temporary_directory / "predictions.zip"
    return Artifact(compute_sha256(path), path.stat().st_size, path)


def find_dockerfile(path: Path) -> Path | None:
    """Return `path` if it is a Dockerfile, or the Dockerfile in that directory."""
    candidates = sorted(path.iterdir()) if path.is_dir() else [path]
    return next(
        (candidate for candidate in candidates if candidate.name.lower() == "dockerfile" and candidate.is_file()), None
    )
