"""The content of results.json: each experiment's scores, aggregated over its finished runs."""

from collections.abc import Mapping
from typing import Any

from blindrun_baselines.reproduce.metrics import Cell, ResultView, measure_run
from blindrun_baselines.reproduce.plan import Plan
from blindrun_baselines.reproduce.runs import Run
from blindrun_baselines.studies import aggregation
from blindrun_baselines.studies.aggregation import Measure
from blindrun_tasks.comparing import mcnemar

MeasuredRuns = list[tuple[Run, dict[Cell, Measure]]]


def summarise_results(plan: Plan, runs: Mapping[str, list[Run]], views: Mapping[str, ResultView]) -> dict[str, Any]:
    """Return the content of results.json for the experiments in `views`."""
    cache: dict[tuple[str, ResultView], MeasuredRuns] = {}

    def measure_runs(name: str, view: ResultView) -> MeasuredRuns:
        if (name, view) not in cache:
            cache[name, view] = [(run, measure_run(run, view)) for run in runs.get(name, []) if run.is_finished]
        return cache[name, view]

    experiments = []
    for name, view in views.items():
        experiment, measured_runs = plan.experiments[name], measure_runs(name, view)
        reference = experiment.reference if experiment.reference != name else None
        reference_runs = measure_runs(reference, view) if reference else []
        published, differences = (
            view.map_to_cells(experiment.published),
            view.map_to_cells(experiment.published_difference),
        )
        finished = [_describe_run(run) for run, _ in measured_runs]
        summaries = [
            _summarise_cell(cell, view, measured_runs, reference_runs)
            | {"published": published.get(cell), "published_difference": differences.get(cell)}
            for cell in view.cells
        ]
        experiments.append(
            experiment.model_dump(include={"name", "dataset", "system", "options", "train_size", "split", "note"})
            | {"track": runs[name][0].track.name, "metrics": view.metrics, "slices": view.slices}
            | {"reference": reference, "planned": len(runs[name]), "runs": finished}
            | {"seconds": sum(run["seconds"] for run in finished) / len(finished) if finished else None}
            | {
                "mcnemar_p": _compute_mcnemar_p_values(measured_runs, reference_runs) if experiment.mcnemar else [],
                "figures": summaries,
            }
        )
    return {"title": plan.title, "note": plan.note, "experiments": experiments}


def _compute_mcnemar_p_values(measured_runs: MeasuredRuns, reference_runs: MeasuredRuns) -> list[float]:
    """Return McNemar's p for each run, against the reference run with its draw and, if possible, its seed."""
    p_values = []
    for run, _ in measured_runs:
        if peers := [candidate for candidate, _ in reference_runs if candidate.draw == run.draw]:
            peer = min(peers, key=lambda candidate: candidate.seed != run.seed)
            test = mcnemar(run.truth, run.predictions_directory, peer.predictions_directory, track=run.track.name)
            p_values += [test.p_value] * test.applies
    return p_values


def _describe_run(run: Run) -> dict[str, Any]:
    seconds = (run.read_record() or {})["seconds"]
    return {"draw": run.draw, "seed": run.seed, "seconds": seconds, "folder": f"runs/{run.directory.name}"}


def _summarise_cell(
    cell: Cell, view: ResultView, measured_runs: MeasuredRuns, reference_runs: MeasuredRuns
) -> dict[str, Any]:
    """Return the mean of `cell` over the runs, its standard deviations, and its difference from the reference."""
    metric, slice_name = cell

    def collect_measures(measured: MeasuredRuns) -> list[Measure]:
        return [cells[metric, member] for _, cells in measured for member in view.get_members(slice_name)]

    values = [(run, aggregation.compute_mean(collect_measures([(run, cells)])).value) for run, cells in measured_runs]
    shared_draws = {run.draw for run, _ in measured_runs} & {run.draw for run, _ in reference_runs}
    sides = (
        collect_measures([(run, cells) for run, cells in side if run.draw in shared_draws])
        for side in (measured_runs, reference_runs)
    )
    difference = aggregation.compute_difference(*sides)
    return {
        "metric": metric,
        "slice": slice_name,
        **dict(zip(("mean", "low", "high"), aggregation.compute_mean(collect_measures(measured_runs)), strict=True)),
        "sd_runs": aggregation.compute_pooled_deviation((None, value) for _, value in values),
        "sd_seeds": aggregation.compute_pooled_deviation((run.draw, value) for run, value in values),
        "sd_draws": aggregation.compute_pooled_deviation((run.seed, value) for run, value in values),
        **dict(zip(("difference", "difference_low", "difference_high"), difference, strict=True)),
        "values": [value for _, value in values],
    }
