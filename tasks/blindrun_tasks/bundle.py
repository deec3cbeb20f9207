"""Opening, validating and packing a task bundle: task.yaml, its page, public training data, and the splits."""

import filecmp
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import is_ignored_name, list_visible_files, open_unpacked, write_zip
from blindrun_tasks.formats.writers import write_atomically, write_text
from blindrun_tasks.kinds import load_kind
from blindrun_tasks.precomputed import check_reference_results
from blindrun_tasks.spec import TaskLimits, check_new_spec, format_spec, read_spec
from blindrun_tasks.spec.bundle_layout import (
    FINGERPRINT_FILE,
    MAX_BUNDLE_BYTES,
    MAX_BUNDLE_FILES,
    MAX_README_BYTES,
    SEED_FILE,
    TRUTH_DIRECTORY,
    TRUTH_FILE,
    Bundle,
)
from blindrun_tasks.spec.hosting import read_hosting
from blindrun_tasks.validation.output_requirements import compute_required_output, fit_output_limits


@contextmanager
def open_bundle(path: Path) -> Iterator[Bundle]:
    """Open the bundle at `path`, a directory or an archive. Read task.yaml and check the layout, but not the data."""
    with open_unpacked(Path(path), max_bytes=MAX_BUNDLE_BYTES, max_files=MAX_BUNDLE_FILES) as directory:
        root = _find_root(directory.resolve())
        bundle = Bundle(root, read_spec(root / "task.yaml"), _read_readme(root / "README.md"))
        missing = [] if bundle.train_dir.is_dir() else ["train/"]
        for split in bundle.spec.splits:
            if not bundle.get_input_directory(split).is_dir():
                missing.append(f"splits/{split}/input/")
            if not bundle.get_truth_path(split).exists():
                missing.append(bundle.get_truth_path(split).relative_to(root).as_posix())
        if missing:
            raise InputError(
                f"The bundle lacks {', '.join(missing[:10])}. `blindrun prepare` writes a complete bundle."
            )
        yield bundle


def check_bundle(bundle: Bundle) -> list[str]:
    """Validate all the data of `bundle`, and return warnings. Raise InputError if it would fail runs or leak labels."""
    return check_bundle_with_limits(bundle)[0]


def check_bundle_with_limits(bundle: Bundle) -> tuple[list[str], TaskLimits]:
    """Return the warnings of `check_bundle`, and the bundle's limits as `fit_output_limits` raises them."""
    from blindrun_tasks.data.truth import load_truth

    check_new_spec(bundle.spec)
    _reject_links(bundle.root)
    _reject_copied_truth(bundle)
    read_hosting(bundle.root)
    readable_splits = [] if bundle.spec.evaluator else bundle.spec.splits
    truths = {split: load_truth(bundle.spec, bundle.split_dir(split), new=True) for split in readable_splits}
    warnings = load_kind(bundle.spec.kind).check_data(bundle, truths)
    requirements = {split: compute_required_output(truth) for split, truth in truths.items()}
    limits = fit_output_limits(bundle.spec.limits, requirements)
    warnings += [
        f"`limits.{name}` is raised to {value:,}, so that the predictions for every split fit."
        for name, value in limits
        if value != getattr(bundle.spec.limits, name)
    ]
    directory_names = sorted(path.name for path in (bundle.root / "splits").iterdir() if not is_ignored_name(path.name))
    if unlisted := [name for name in directory_names if name not in bundle.spec.splits]:
        warnings.append(
            f"splits/ holds {format_examples(unlisted)}, which task.yaml does not list and nothing will use."
        )
    warnings += check_reference_results(bundle)
    if "test" not in bundle.spec.splits:
        warnings.append("There is no test split yet, so submissions can only be tried on smoke.")
    if not bundle.readme.strip():
        warnings.append("There is no README.md, so the task's page is empty.")
    return warnings, limits


def write_metadata(bundle: Bundle) -> None:
    """Write the task.yaml and README.md of `bundle` into its root directory, which is created if necessary."""
    write_text(bundle.root / "task.yaml", [format_spec(bundle.spec)])
    write_text(bundle.root / "README.md", [bundle.readme])


def pack_bundle(directory: Path, zip_path: Path) -> None:
    """Pack the bundle in `directory` as a reproducible zip. After a failure, an existing `zip_path` is unchanged."""
    with open_bundle(directory) as bundle:
        _reject_links(bundle.root)
        paths = [path for path in list_visible_files(bundle.root) if path != zip_path.resolve()]
        paths += bundle.root.glob(FINGERPRINT_FILE)
        with write_atomically(zip_path) as temporary_path, temporary_path.open("wb") as stream:
            write_zip(stream, bundle.root, [bundle.train_dir, *paths])


def _find_root(directory: Path) -> Path:
    """Return the directory with task.yaml, descending from `directory` through sole subdirectories."""
    while not (directory / "task.yaml").is_file():
        children = (
            [path for path in directory.iterdir() if not is_ignored_name(path.name)] if directory.is_dir() else []
        )
        if len(children) != 1 or children[0].is_symlink():
            raise InputError("This is not a task bundle: it has no task.yaml. Create one with `blindrun prepare`.")
        directory = children[0]
    return directory


def _read_readme(path: Path) -> str:
    from blindrun_tasks.formats.tables.text import open_text

    if not path.is_file():
        return ""
    if path.stat().st_size > MAX_README_BYTES:
        raise InputError(f"README.md is larger than {MAX_README_BYTES:,} bytes. Shorten it.")
    with open_text(path) as file:
        return file.read()


def _reject_links(root: Path) -> None:
    for parent, directory_names, file_names in os.walk(root):
        for path in (Path(parent, name) for name in directory_names + file_names):
            if stat.S_IFMT(path.lstat().st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
                name = quote_value(str(path.relative_to(root)))
                raise InputError(f"{name} is a link or a special file. Put the file itself in the bundle.")


def _reject_copied_truth(bundle: Bundle) -> None:
    hidden_directories = [
        bundle.split_dir(name) for name, split in bundle.spec.splits.items() if not split.public_labels
    ]
    patterns = (TRUTH_FILE, SEED_FILE, f"{TRUTH_DIRECTORY}/**/*")
    matches = (path for directory in hidden_directories for pattern in patterns for path in directory.glob(pattern))
    secret_paths = [path for path in matches if path.is_file() and path.stat().st_size]
    for directory in (bundle.train_dir, *map(bundle.get_input_directory, bundle.spec.splits)):
        for path in directory.rglob("*"):
            if any(filecmp.cmp(path, secret_path, shallow=False) for secret_path in secret_paths):
                name = quote_value(str(path.relative_to(bundle.root)))
                raise InputError(f"{name} is a copy of a hidden split's truth, and submissions can read it. Remove it.")
