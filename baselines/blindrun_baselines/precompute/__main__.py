"""`make references`: regenerates the shipped predictions of the demo's tasks."""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from filelock import FileLock

from blindrun_baselines.core.console import print_status
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.precompute.command import matches_any, precompute_bundle
from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.errors import InputError
from blindrun_tasks.sources.baselines import shipped
from blindrun_tasks.sources.demo import get_demo_writers
from blindrun_tasks.spec import BaselineSpec
from blindrun_tasks.spec.bundle_layout import Bundle


def regenerate_predictions(
    data_directory: Path | None, *, tasks: Sequence[str], only: Sequence[str], stage_directory: Path, force: bool
) -> None:
    """Precompute and store the baselines that match `only`, in the demo tasks that match `tasks`.

    The tasks are the synthetic ones, and those of the corpora in `data_directory`. Each result is stored when its run
    ends, and `prepare` copies it into the next call's bundle, which makes this resumable.
    """
    writers = get_demo_writers(None) | (get_demo_writers(data_directory) if data_directory else {})
    if unmatched := [pattern for pattern in tasks if not any(matches_any(slug, [pattern]) for slug in writers)]:
        raise BaselineError(f"No task matches {unmatched[0]!r}. The tasks are {', '.join(writers)}; DATA adds others.")
    failures, unused_patterns = [], set(only)
    for slug in (slug for slug in writers if matches_any(slug, tasks)):
        with tempfile.TemporaryDirectory(prefix="blindrun-") as directory:
            print_status(f"Preparing {slug}")
            writers[slug](path := Path(directory, slug))
            with open_bundle(path) as bundle:
                names = [baseline.name for baseline in bundle.spec.baselines]
            unused_patterns -= {pattern for pattern in only if any(matches_any(name, [pattern]) for name in names)}
            if not (selected_names := [name for name in names if matches_any(name, only)]):
                continue
            try:
                precompute_bundle(
                    path,
                    only=selected_names,
                    stage_directory=stage_directory,
                    force=force,
                    on_finish=partial(_store_predictions, slug),
                )
            except BaselineError as error:
                failures.append(f"{slug}: {error}")
    failures += [f"No baseline of these tasks matches {pattern!r}." for pattern in sorted(unused_patterns)]
    if failures:
        raise BaselineError("\n".join(failures))


def _store_predictions(slug: str, bundle: Bundle, baseline: BaselineSpec, split: str) -> None:
    with FileLock(shipped.ARCHIVE_DIRECTORY / ".lock"):
        shipped.store_shipped_predictions(slug, bundle, baseline, split)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m blindrun_baselines.precompute", description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help="the corpora; without it, only the synthetic tasks")
    parser.add_argument("--tasks", type=str.split, default=[], metavar="PATTERNS", help="space-separated task slugs")
    parser.add_argument("--only", type=str.split, default=[], metavar="PATTERNS", help="space-separated baseline names")
    parser.add_argument("--stages", type=Path, required=True, metavar="DIR", help="the training cache")
    parser.add_argument("--force", action="store_true", help="also run those whose predictions are current")
    arguments = parser.parse_args(argv)
    try:
        regenerate_predictions(
            arguments.data,
            tasks=arguments.tasks,
            only=arguments.only,
            stage_directory=arguments.stages,
            force=arguments.force,
        )
    except (BaselineError, InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
