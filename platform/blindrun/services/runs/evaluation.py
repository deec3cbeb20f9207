"""The site's part of scoring with an organiser's evaluator: its input, its output, its failures and its workers."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from django.db.models import Q

from blindrun.isolation import operations
from blindrun.isolation.calls import get_prediction_limits, run_isolated
from blindrun.models import FailureCause, Run
from blindrun.services.runs import lifecycle
from blindrun.storage import blobs
from blindrun_runners.job import JACKKNIFE_RUN_DIRECTORY
from blindrun_tasks.kinds.evaluator import ENCLOSING_DIRECTORY_HINT, has_enclosing_directory, read_evaluation
from blindrun_tasks.scoring import TrackScore

# The runs that a 0.1.0 worker would evaluate wrongly, since it ignores these options.
USES_EVALUATOR_OPTIONS = Q(task__spec_data__evaluator__has_any_keys=["jackknife", "models"])


def store_evaluator_input(run: Run, predictions: Path) -> str:
    """Store the evaluator's input for the `predictions` of `run`, and return its digest."""
    spec = run.phase.task.spec
    with blobs.create_scratch_directory() as directory, _open_split(run) as split_directory:
        write_input = partial(
            operations.write_evaluator_input, spec, predictions, directory / "input.zip", split_directory
        )
        run_isolated(write_input, file_name=predictions.name, limits=get_prediction_limits())
        return blobs.store_blob(directory / "input.zip")


def read_evaluator_output(run: Run) -> list[TrackScore]:
    spec = run.phase.task.spec
    with blobs.open_local_copy(run.evaluator_output, "output.tar") as output, _open_split(run) as split_directory:
        read_scores = partial(read_evaluation, spec, output, split_directory, run.submission.track)
        return run_isolated(read_scores, file_name=output.name, limits=get_prediction_limits())


def fail_evaluation(run: Run, detail: str) -> None:
    """End `run` as an evaluator fault. If its files are all in one directory, `detail` gets a hint at its end."""
    evaluator = run.task.spec.evaluator
    if run.evaluator_input and evaluator:
        prefix = f"{JACKKNIFE_RUN_DIRECTORY}/" if evaluator.jackknife else ""
        with blobs.open_local_copy(run.evaluator_input, "input.zip") as path, zipfile.ZipFile(path) as archive:
            names = [name.removeprefix(prefix) for name in archive.namelist() if name.startswith(prefix)]
        if has_enclosing_directory(names):
            detail = f"{detail.rstrip()} {ENCLOSING_DIRECTORY_HINT}"
    lifecycle.fail_run(run, FailureCause.EVALUATOR_FAULT, detail)


@contextmanager
def _open_split(run: Run) -> Iterator[Path | None]:
    """Yield a directory with the truth and the seed of `run`, or None if the evaluator has no statistics."""
    if not run.phase.task.spec.has_statistics:
        yield None
        return
    with blobs.open_unzipped(run.truth) as split_directory:
        yield split_directory
