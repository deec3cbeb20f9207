"""The precomputed predictions that come with the package, which `make references` regenerates.

predictions/ has an archive for each split of a demo task, named SLUG.SPLIT.BYTES.DIGEST.tar.xz after the size and
digest of its inputs. It has a directory for each baseline, with a manifest and an output.
"""

import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from blindrun_tasks.formats.archives import list_visible_files
from blindrun_tasks.formats.writers import write_atomically
from blindrun_tasks.precomputed import MANIFEST_FILE, InputDigests, get_predictions_directory, read_manifest
from blindrun_tasks.spec import BaselineSpec
from blindrun_tasks.spec.bundle_layout import Bundle

ARCHIVE_DIRECTORY = Path(__file__).with_name("predictions")


def copy_shipped_predictions(bundle: Bundle) -> None:
    """Copy into `bundle` the shipped predictions that match its inputs, and its baselines' systems and options."""
    for split in bundle.spec.splits:
        digests = InputDigests.from_bundle(bundle, split)
        if split == "smoke" or not (archive := find_archive(digests)):
            continue
        with open_archive(archive) as source:
            for baseline in (baseline for baseline in bundle.spec.baselines if (source / baseline.name).is_dir()):
                manifest = read_manifest(source / baseline.name / MANIFEST_FILE, f"{archive.name}: {baseline.name}")
                if not manifest.find_mismatch(baseline, bundle.spec.positives, digests):
                    shutil.copytree(source / baseline.name, get_predictions_directory(bundle, baseline.name, split))


def find_archive(digests: InputDigests) -> Path | None:
    """Return the archive for the inputs of `digests`, or None. It hashes them only if their size matches."""
    if not any(ARCHIVE_DIRECTORY.glob(f"*.{digests.data_bytes}.*.tar.xz")):
        return None
    return min(ARCHIVE_DIRECTORY.glob(f"*.{_format_name_suffix(digests)}"), default=None)


def _format_name_suffix(digests: InputDigests) -> str:
    return f"{digests.data_bytes}.{digests.data_digest[:16]}.tar.xz"


@contextmanager
def open_archive(archive: Path | None) -> Iterator[Path]:
    """Yield a temporary directory with the contents of `archive`, or an empty one for None."""
    with tempfile.TemporaryDirectory(prefix="blindrun-") as directory:
        if archive:
            with tarfile.open(archive, "r|xz") as members:
                members.extractall(directory, filter="data")
        yield Path(directory)


def store_shipped_predictions(slug: str, bundle: Bundle, baseline: BaselineSpec, split: str) -> None:
    """Add the predictions of `baseline` in `bundle` to the archive of the demo task `slug`. The caller holds a lock.

    This removes the task's archives for other inputs, and the predictions of baselines that `bundle` does not name.
    """
    path = ARCHIVE_DIRECTORY / f"{slug}.{split}.{_format_name_suffix(InputDigests.from_bundle(bundle, split))}"
    retained_names = {other.name for other in bundle.spec.baselines} - {baseline.name}
    with open_archive(path if path.exists() else None) as root, write_atomically(path) as temporary_path:
        for directory in root.iterdir():
            if directory.name not in retained_names:
                shutil.rmtree(directory)
        shutil.copytree(get_predictions_directory(bundle, baseline.name, split), root / baseline.name)
        with tarfile.open(temporary_path, "w:xz") as archive:
            for file_path in list_visible_files(root):
                # A new TarInfo has no owner and no timestamp.
                member = tarfile.TarInfo(file_path.relative_to(root).as_posix())
                member.size = file_path.stat().st_size
                with file_path.open("rb") as file:
                    archive.addfile(member, file)
    for outdated_path in set(ARCHIVE_DIRECTORY.glob(f"{slug}.{split}.*.tar.xz")) - {path}:
        outdated_path.unlink()
