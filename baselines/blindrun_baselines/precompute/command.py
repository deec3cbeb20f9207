"""The `precompute` command: runs a bundle's baselines, and stores their predictions in the bundle."""

import shutil
import tempfile
import traceback
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from filelock import FileLock, Timeout

from blindrun_baselines.core.console import print_status
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.precompute.run import list_changed_defaults, run_baseline
from blindrun_baselines.reproduce.storage import write_directory_atomically
from blindrun_baselines.reuse import reusing
from blindrun_baselines.runner import check_writable
from blindrun_tasks.bundle import open_bundle, pack_bundle
from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.errors import InputError
from blindrun_tasks.precomputed import BASELINES_DIRECTORY, InputDigests, get_predictions_directory, read_precomputed
from blindrun_tasks.spec import BaselineSpec
from blindrun_tasks.spec.bundle_layout import Bundle

type FinishCallback = Callable[[Bundle, BaselineSpec, str], None]


def precompute_bundle(
    path: Path,
    *,
    only: Sequence[str] = (),
    stage_directory: Path | None = None,
    force: bool = False,
    on_finish: FinishCallback | None = None,
) -> None:
    """Store predictions in the bundle at `path`, for every split but smoke and each baseline that matches `only`.

    Current predictions are skipped unless `force` is set, and so is a baseline that another process is running.
    `on_finish` receives the bundle, the baseline and the split after each run. Raise BaselineError at the end if any
    run failed.
    """
    path = path.resolve()
    with open_bundle(path) as bundle, tempfile.TemporaryDirectory(prefix="blindrun-") as temporary_directory:
        if path.is_file() and not zipfile.is_zipfile(path):
            raise BaselineError(f"{path} is a tar archive; expected a directory or a zip. Unpack it first.")
        check_writable(path.parent if path.is_file() else bundle.root)
        lock_directory = (
            path.with_name(f".{path.name}.locks") if path.is_file() else bundle.root / BASELINES_DIRECTORY / ".locks"
        )
        baselines, failures = _select_baselines(bundle, only), []
        digests = {split: InputDigests.from_bundle(bundle, split) for split in bundle.spec.splits if split != "smoke"}
        if not digests:
            raise BaselineError("The bundle has only the split smoke, so there is nothing to predict.")

        def execute_job(baseline: BaselineSpec, split: str) -> str:
            """Run `baseline` on `split` if necessary, and return the status to print."""
            if not force and _is_current(bundle, baseline, split, digests[split]):
                return "already current"
            print_status(f"Running {baseline.name} on {split}")
            directory = get_predictions_directory(bundle, baseline.name, split)
            with write_directory_atomically(directory) as new_directory:
                manifest = run_baseline(bundle, baseline, split, new_directory)
            if path.is_file():
                with FileLock(lock_directory / "zip"):
                    _replace_in_zip(path, directory, directory.relative_to(bundle.root))
            if on_finish:
                on_finish(bundle, baseline, split)
            return f"finished in {manifest.wall_s:,.1f} s ({manifest.cpu_s:,.1f} s of CPU time)"

        with reusing(stage_directory or Path(temporary_directory)):
            for baseline, split in ((baseline, split) for baseline in baselines for split in digests):
                status = "skipped, because another process is running it"
                with suppress(Timeout), FileLock(lock_directory / f"{baseline.name}.{split}", blocking=False):
                    try:
                        status = execute_job(baseline, split)
                    except Exception as error:
                        failures.append(f"{baseline.name} on {split}: {_describe_failure(error)}")
                        status = f"failed: {error}"
                print_status(f"{baseline.name} on {split}: {status}")
    if failures:
        summary = f"{format_count(len(failures), 'run')} failed. The others are saved, so a rerun retries only these."
        raise BaselineError("\n  ".join([summary, *failures]))


def _select_baselines(bundle: Bundle, patterns: Sequence[str]) -> list[BaselineSpec]:
    """Return the baselines whose names match one of `patterns`, by default all."""
    if not (names := [baseline.name for baseline in bundle.spec.baselines]):
        raise BaselineError("The bundle has no baselines. List them under `baselines` in its task.yaml.")
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise BaselineError(
                f"No baseline matches {quote_value(pattern)}. The names are {format_examples(names, 100)}."
            )
    return [baseline for baseline in bundle.spec.baselines if matches_any(baseline.name, patterns)]


def matches_any(name: str, patterns: Sequence[str]) -> bool:
    """Return whether `name` matches one of the shell-style `patterns`, or there are none."""
    return not patterns or any(fnmatchcase(name, pattern) for pattern in patterns)


def _is_current(bundle: Bundle, baseline: BaselineSpec, split: str, digests: InputDigests) -> bool:
    try:
        predictions = read_precomputed(bundle, baseline, split, digests)
    except InputError:  # an invalid manifest, which the run replaces
        return False
    return predictions is not None and predictions.is_current and not list_changed_defaults(predictions.manifest)


def _replace_in_zip(path: Path, source: Path, target: Path) -> None:
    """Replace the directory `target` of the zipped bundle at `path` with `source`.

    The zip is unpacked again, since another process may have added predictions to it.
    """
    with open_bundle(path) as latest:
        shutil.rmtree(latest.root / target, ignore_errors=True)
        shutil.copytree(source, latest.root / target)
        pack_bundle(latest.root, path)


def _describe_failure(error: Exception) -> str:
    """Return the message of `error`. Print its traceback if it is not a user's error."""
    if isinstance(error, BaselineError | InputError | OSError):
        return str(error)
    traceback.print_exception(error)
    return repr(error)
