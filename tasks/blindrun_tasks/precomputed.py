"""A bundle's precomputed predictions: baselines/NAME/SPLIT/, with manifest.json and the run's output in output/.

The directory is outside train/ and splits/, so neither a run nor a participant's download contains it.
"""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StringConstraints, ValidationError

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import list_visible_files
from blindrun_tasks.formats.yaml_files import format_validation_error
from blindrun_tasks.spec import BaselineSpec, TaskSpec, find_track
from blindrun_tasks.spec.bundle_layout import Bundle
from blindrun_tasks.spec.section import Name, Section

BASELINES_DIRECTORY = "baselines"
MANIFEST_FILE = "manifest.json"
OUTPUT_DIRECTORY = "output"
MAX_MANIFEST_BYTES = 100_000

Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
Line = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]*$")]
ResourceName = Annotated[str, StringConstraints(pattern=r"^[^./\x00-\x1f][^/\x00-\x1f]*$", max_length=255)]


class InputDigests:
    """The SHA-256 digests of what a run reads. They depend only on the relative paths and contents of visible files.

    Each resource has its own digest, so that one which a baseline does not read cannot invalidate its predictions.
    """

    def __init__(self, train_directory: Path, input_directory: Path) -> None:
        self._directories = {"train": train_directory.resolve(), "input": input_directory.resolve()}
        self._resources_directory = train_directory / "resources"
        self._resource_digests: dict[str, str] = {}

    @classmethod
    def from_bundle(cls, bundle: Bundle, split: str) -> InputDigests:
        return cls(bundle.train_dir, bundle.get_input_directory(split))

    @cached_property
    def data_files(self) -> dict[str, Path]:
        """The files of train/, except its resources, and of the split's input/, by their names in `data_digest`."""
        files = {
            prefix + str(path).removeprefix(str(directory)).replace(os.sep, "/"): path
            for prefix, directory in self._directories.items()
            for path in list_visible_files(directory)
        }
        return {name: path for name, path in files.items() if not name.startswith("train/resources/")}

    @cached_property
    def data_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.data_files.values())

    @cached_property
    def data_digest(self) -> str:
        return _hash_files(self.data_files.items())

    def compute_resource_digest(self, name: str) -> str:
        """Return the digest of the file or directory `name` in train/resources/. A missing one counts as empty."""
        if name not in self._resource_digests:
            root = self._resources_directory / name
            paths = [root] if root.is_file() else list_visible_files(root)
            self._resource_digests[name] = _hash_files((path.relative_to(root).as_posix(), path) for path in paths)
        return self._resource_digests[name]


def _hash_files(files: Iterable[tuple[str, Path]]) -> str:
    digest = hashlib.sha256()
    for name, path in sorted(files):
        with path.open("rb") as file:
            digest.update(os.fsencode(name) + b"\0" + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


class Manifest(Section):
    """The contents of manifest.json: how one baseline's predictions for one split were computed."""

    format: Literal[1] = 1
    system: Name
    options: dict[Name, Line] = {}  # those of the command: `BaselineSpec.get_run_options`
    defaults: dict[Name, Line] = {}  # the values of the system's other options
    command: Line
    seed: int
    models: dict[Line, Line] = {}  # the revision of each pretrained model; "" for a local directory
    commit: Line = ""  # of Blindrun, with the suffix -dirty if it had local edits; else its version
    hardware: Line
    # Both omit the training stages and encodings that an earlier baseline had left in the cache.
    cpu_s: float = Field(ge=0)
    wall_s: float = Field(ge=0)
    input_digest: Digest  # `InputDigests.data_digest`
    resources: dict[ResourceName, Digest] = {}  # the entries of train/resources/ that the system read

    def find_mismatch(self, baseline: BaselineSpec, positive: str | None, digests: InputDigests) -> str | None:
        """Return the result of `find_baseline_mismatch`, or else that of `find_input_mismatch`."""
        return self.find_baseline_mismatch(baseline, positive) or self.find_input_mismatch(digests)

    def find_baseline_mismatch(self, baseline: BaselineSpec, positive: str | None) -> str | None:
        """Return how the system or options differ from `baseline`'s, or None. `positive` is `TaskSpec.positives`."""
        if self.system != baseline.system:
            return f"they were computed with the system {self.system}, and the baseline's is {baseline.system}"
        options = baseline.get_run_options(positive)
        if keys := sorted({key for key, _ in self.options.items() ^ options.items()}):
            return f"they were computed with other values of the options {format_examples(keys)}"
        return None

    def find_input_mismatch(self, digests: InputDigests) -> str | None:
        """Return how the inputs differ from those of `digests`, or None."""
        if self.input_digest != digests.data_digest:
            return "they were computed from other training data or inputs"
        if names := [name for name, old in self.resources.items() if digests.compute_resource_digest(name) != old]:
            return f"they were computed with other contents of the resources {format_examples(names)}"
        return None


@dataclass(frozen=True)
class PrecomputedPredictions:
    """The predictions of `baseline` for `split`. `output_directory` is what its run would leave in $outputDir."""

    baseline: BaselineSpec
    split: str
    manifest: Manifest
    output_directory: Path
    mismatch: str | None  # a clause that says why they are stale

    @property
    def is_current(self) -> bool:
        """Whether they match the inputs and the baseline's system and options. Only then may they be scored."""
        return self.mismatch is None


def get_predictions_directory(bundle: Bundle, baseline_name: str, split: str) -> Path:
    """Return the directory for the manifest and the output of a baseline on `split`."""
    return bundle.root / BASELINES_DIRECTORY / baseline_name / split


def list_precomputed(bundle: Bundle) -> list[PrecomputedPredictions]:
    """Return the predictions of the baselines and splits that task.yaml names, whether current or stale.

    Raise InputError for an invalid manifest, or one without predictions.
    """
    if not (bundle.root / BASELINES_DIRECTORY).is_dir():
        return []
    results = []
    for split in bundle.spec.splits:
        digests = InputDigests.from_bundle(bundle, split)
        results += [read_precomputed(bundle, baseline, split, digests) for baseline in bundle.spec.baselines]
    return [predictions for predictions in results if predictions]


def read_precomputed(
    bundle: Bundle, baseline: BaselineSpec, split: str, digests: InputDigests
) -> PrecomputedPredictions | None:
    """Return the predictions of `baseline` for `split`, whose inputs have `digests`, or None without a manifest."""
    directory = get_predictions_directory(bundle, baseline.name, split)
    if not (directory / MANIFEST_FILE).is_file():
        return None
    location = directory.relative_to(bundle.root).as_posix()
    manifest = read_manifest(directory / MANIFEST_FILE, f"{location}/{MANIFEST_FILE}")
    if not list_visible_files(directory / OUTPUT_DIRECTORY):
        raise InputError(f"{location}/ has a manifest, but no predictions in {OUTPUT_DIRECTORY}/. {_REMEDY}")
    mismatch = manifest.find_mismatch(baseline, bundle.spec.positives, digests)
    return PrecomputedPredictions(baseline, split, manifest, directory / OUTPUT_DIRECTORY, mismatch)


_REMEDY = "Run `blindrun-baseline precompute` on the bundle, or remove the directory."


def read_manifest(path: Path, origin: str) -> Manifest:
    """Return the manifest in the file `path`. Raise InputError with a message that names `origin`."""
    if path.stat().st_size > MAX_MANIFEST_BYTES:
        raise InputError(f"{origin} is larger than {MAX_MANIFEST_BYTES:,} bytes. {_REMEDY}")
    try:
        return Manifest.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        raise InputError(f"{format_validation_error(error, origin)} {_REMEDY}") from None


def check_reference_results(bundle: Bundle) -> list[str]:
    """Return warnings about predictions and published figures that a site would ignore.

    Raise InputError as `list_precomputed` does.
    """
    results = list_precomputed(bundle)
    warnings = [
        f"The precomputed predictions of {predictions.baseline.name} for {predictions.split} will not be scored: "
        f"{predictions.mismatch}. {_REMEDY}"
        for predictions in results
        if not predictions.is_current
    ]
    used_directories = {predictions.output_directory.parent for predictions in results}
    if unused_paths := [
        path.relative_to(bundle.root).as_posix()
        for path in list_visible_files(bundle.root / BASELINES_DIRECTORY)
        if used_directories.isdisjoint(path.parents)
    ]:
        warnings.append(
            f"Nothing will use {format_examples(unused_paths)}. Precomputed predictions need "
            f"{BASELINES_DIRECTORY}/NAME/SPLIT/{MANIFEST_FILE}, with a baseline and a split that task.yaml lists."
        )
    return warnings + _check_published_figures(bundle.spec)


def _check_published_figures(spec: TaskSpec) -> list[str]:
    warnings = []
    for baseline in spec.baselines:
        for figure in baseline.published:
            prefix = f"A published figure of {baseline.name} has no score to be compared with"
            if (track := find_track(spec.tracks, figure.track)) is None:
                warnings.append(f"{prefix}: there is no track {quote_value(figure.track)}.")
            elif figure.metric not in track.metrics:
                warnings.append(
                    f"{prefix}: its metric is {quote_value(figure.metric)}; expected one of {', '.join(track.metrics)}."
                )
    return list(dict.fromkeys(warnings))
