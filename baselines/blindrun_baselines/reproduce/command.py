"""The `reproduce` command: validates an experiment file, executes the missing runs, and writes the results."""

import json
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from filelock import FileLock, Timeout

from blindrun_baselines.core.console import print_result, print_status
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.reproduce.configuration import configure_system
from blindrun_baselines.reproduce.datasets import DatasetNotPreparedError, Datasets
from blindrun_baselines.reproduce.metrics import ResultView, build_view
from blindrun_baselines.reproduce.plan import Plan, read_plan
from blindrun_baselines.reproduce.report import format_results_csv, format_results_markdown
from blindrun_baselines.reproduce.runs import Run, plan_runs, sort_runs
from blindrun_baselines.reproduce.storage import DigestCache, get_lock_path, write_text_atomically
from blindrun_baselines.reproduce.studies import Study, plan_study
from blindrun_baselines.reproduce.summary import summarise_results
from blindrun_baselines.reuse import reusing
from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.errors import InputError

REPORT_INTERVAL_S = 60


def reproduce_experiments(
    file: str,
    output_directory: Path,
    *,
    data_directory: Path | None = None,
    only: Sequence[str] = (),
    stage_directory: Path | None = None,
    report_only: bool = False,
) -> None:
    """Run the experiments and studies in `file` that match a pattern in `only`, and write the results.

    Raises BaselineError, after the results are written, if any run failed.
    """
    plan, digests = read_plan(file), DigestCache()
    selected_names = _select_names(plan, only)
    configs, runs, views = {}, dict[str, list[Run]](), dict[str, ResultView]()
    studies: dict[str, Study] = {}
    with (
        reusing(stage_directory or output_directory / "stages"),
        Datasets(plan, data_directory or plan.directory, output_directory / "bundles", digests) as datasets,
    ):
        for name, experiment in plan.experiments.items():
            with _prefix_errors(name):
                configs[name] = configure_system(experiment, plan.directory, digests)
        for name in sorted([*plan.experiments, *plan.studies], key=lambda name: name not in selected_names):
            datasets.can_train = name in selected_names and not report_only
            # An experiment that was not selected may lack its corpus. It is then omitted from the results.
            with (
                suppress(DatasetNotPreparedError, *() if name in selected_names else (BaselineError,)),
                _prefix_errors(name),
            ):
                if name in plan.studies:
                    studies[name] = plan_study(plan.studies[name], datasets, output_directory)
                else:
                    experiment_runs = plan_runs(
                        plan.experiments[name], configs[name], datasets, output_directory / "runs"
                    )
                    views[name], runs[name] = build_view(experiment_runs), experiment_runs
        views = {name: views[name] for name in plan.experiments if name in views}
        studies = {name: studies[name] for name in plan.studies if name in studies}

        def write_results() -> str:
            with FileLock(get_lock_path(output_directory / "results")):
                results = summarise_results(plan, runs, views)
                write_text_atomically(output_directory / "results.json", json.dumps(results, indent=1) + "\n")
                write_text_atomically(output_directory / "results.csv", format_results_csv(results))
                markdown = format_results_markdown(results) + "".join(map(Study.format_markdown, studies.values()))
                write_text_atomically(output_directory / "results.md", markdown)
            return markdown

        jobs: list[Run | Study] = [
            *sort_runs(runs[name] for name in selected_names if name in runs),
            *(studies[name] for name in selected_names if name in studies),
        ]
        failures = [] if report_only else _execute_runs(jobs, write_results)
        print_result(write_results())
    if failures:
        summary = f"{format_count(len(failures), 'run')} failed. The others are saved, so a rerun retries only these."
        raise BaselineError("\n  ".join([summary, *failures]))


def _select_names(plan: Plan, patterns: Sequence[str]) -> list[str]:
    """Return the names of the experiments and studies that match one of `patterns`, by default all."""
    all_names = [*plan.experiments, *plan.studies]
    matches = {
        pattern: {name for name in all_names if name == pattern or fnmatchcase(name, pattern)}
        for pattern in patterns or ["*"]
    }
    for pattern, names in matches.items():
        if not names:
            raise BaselineError(
                f"No experiment matches {quote_value(pattern)}. The names are {format_examples(all_names, 50)}."
            )
    return [name for name in all_names if any(name in names for names in matches.values())]


@contextmanager
def _prefix_errors(name: str) -> Iterator[None]:
    """Prefix the message of any user error in the block with the experiment's `name`."""
    try:
        yield
    except (BaselineError, InputError) as error:
        raise BaselineError(f"The experiment {quote_value(name)}: {error}") from None


def _execute_runs(runs: Sequence[Run | Study], write_results: Callable[[], object]) -> list[str]:
    """Execute the unfinished `runs` that no other process has locked, and return a message for each failure."""
    failures: dict[Path, str] = {}
    reported_at = time.monotonic()
    # The second pass picks up the runs whose lock was held by a process that has since died.
    for run_number, run in [*enumerate(runs, 1)] * 2:
        if run.directory in failures:
            continue
        with suppress(Timeout), FileLock(get_lock_path(run.directory), blocking=False):
            if run.is_finished:
                continue
            print_status(f"Run {run_number} of {len(runs)}: {run}")
            if error_message := _try_run(run):
                failures[run.directory] = f"{run}: {error_message}"
                print_status(f"Failed: {error_message}")
            if time.monotonic() - reported_at > REPORT_INTERVAL_S:
                write_results()
                reported_at = time.monotonic()
    if locked_directories := {run.directory for run in runs if not run.is_finished} - failures.keys():
        print_status(
            f"Another process has {format_count(len(locked_directories), 'run')} in progress, and will complete the "
            "results."
        )
    return list(failures.values())


def _try_run(run: Run | Study) -> str | None:
    """Execute `run`, and return its error message, or None if it succeeded."""
    log_path = run.directory.with_suffix(".log")
    try:
        run.execute()
    except (BaselineError, InputError) as error:
        return str(error)
    except Exception as error:
        log_path.write_text(traceback.format_exc(), encoding="utf-8")
        return f"{error!r}. The traceback is in {log_path}."
    log_path.unlink(missing_ok=True)
    return None
