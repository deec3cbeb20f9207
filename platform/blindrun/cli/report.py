"""Printing of scores and comparisons to standard output, as text or as JSON."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import typer

from blindrun.core.formatting import format_number
from blindrun_tasks.core.formatting import escape_unprintable, format_count

if TYPE_CHECKING:
    from blindrun_tasks.comparing import Comparison, Pair, RankedRun
    from blindrun_tasks.data.results import TrackScore
    from blindrun_tasks.spec import TaskSpec

_METRICS_PER_SLICE = 2
_DECIMALS = 4


def print_scores(spec: TaskSpec, scores: list[TrackScore], *, as_json: bool) -> None:
    """Print `scores`, one per track.

    The JSON is the first track's object. If the task has several tracks, its key "tracks" holds all of `scores`.
    """
    if as_json:
        tracks = {"tracks": {score.track: score.as_json() for score in scores}} if len(spec.tracks) > 1 else {}
        typer.echo(json.dumps({**scores[0].as_json(), **tracks}, allow_nan=False))
    else:
        typer.echo("\n\n".join(_format_score(spec, score) for score in scores))


def _format_score(spec: TaskSpec, score: TrackScore) -> str:
    title = f"{spec.title}, {spec.get_track(score.track).title}" if len(spec.tracks) > 1 else spec.title
    if (size := score.sizes.get("")) and size.item_count:
        title += f": {format_count(size.item_count, 'item')} in {format_count(size.group_count, 'group')}"
    metrics = ([escape_unprintable(name), _format_estimate(estimate)] for name, estimate in score.metrics.items())
    sections = [escape_unprintable(title), format_columns([["metric", "value [95% interval]"], *metrics])]
    if lower_metrics := [
        metric.name for metric in spec.known_metrics if metric.name in score.metrics and not metric.higher_is_better
    ]:
        sections[-1] += f"\nLower is better for {escape_unprintable(', '.join(lower_metrics))}."
    subgroup_metrics = [metric.name for metric in spec.kind_declaration.subgroup_metrics]
    slice_metrics = dict.fromkeys(metric for metrics in score.slices.values() for metric in metrics)
    sections += _format_slice_table(
        score, "slice", [name for name in slice_metrics if name not in subgroup_metrics][:_METRICS_PER_SLICE]
    )
    sections += _format_slice_table(score, "subgroup", subgroup_metrics)
    if score.left_out:
        rows = ([escape_unprintable(name), ", ".join(metric_names)] for name, metric_names in score.left_out.items())
        sections.append(format_columns([["excluded for all runs", "from the mean of"], *rows]))
    return "\n\n".join(sections)


def _format_slice_table(score: TrackScore, first_header: str, metric_names: Sequence[str]) -> list[str]:
    """Return a list with the table of the slices that have all of `metric_names`, or an empty list if none does."""
    rows = [
        [
            escape_unprintable(name),
            f"{score.sizes[name].item_count:,}",
            *(_format_estimate(metrics[metric]) for metric in metric_names),
        ]
        for name, metrics in score.slices.items()
        if metric_names and metrics.keys() >= set(metric_names)
    ]
    return [format_columns([[first_header, "items", *metric_names], *rows])] if rows else []


def print_comparison(comparison: Comparison, *, as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(_convert_to_json(comparison), allow_nan=False))
        return
    rows = (
        [str(run.rank or "-"), escape_unprintable(run.name), _format_estimate(run.score), _format_rank_note(run)]
        for run in sorted(comparison.entries, key=lambda run: (run.rank is None, run.rank))
    )
    metric_header = f"{comparison.metric} ({'higher' if comparison.higher_is_better else 'lower'} is better)"
    typer.echo(
        "\n\n".join([format_columns([["rank", "run", metric_header, ""], *rows]), *map(_format_pair, comparison.pairs)])
    )


def _format_rank_note(run: RankedRun) -> str:
    return "best" if run.rank == 1 else "not significantly different from the best" * run.tied_with_best


def _format_pair(pair: Pair) -> str:
    rows = (
        [name, _format_estimate(difference[:3]), _format_p_value(difference.p_value)]
        for name, difference in pair.differences.items()
    )
    lines = [
        f"A = {escape_unprintable(pair.a)}, B = {escape_unprintable(pair.b)}",
        format_columns([["metric", "A - B [95% interval]", "p"], *rows]),
    ]
    if test := pair.mcnemar:
        test_result = (
            f"p {_format_p_value(test.p_value)}"
            if test.applies
            else "does not apply, because a group has several items"
        )
        lines.append(
            f"Only A is correct on {format_count(test.only_a, 'item')}, and only B on {test.only_b:,}. "
            f"McNemar's test: {test_result}."
        )
    return "\n".join([*lines, *(f"note: {note}" for note in pair.notes)])


def _format_p_value(p_value: float | None) -> str:
    return "" if p_value is None else "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _convert_to_json(value: Any) -> Any:
    """Return `value` with its named tuples converted to dicts, recursively."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _convert_to_json(item) for key, item in value.items()}
    return list(map(_convert_to_json, value)) if isinstance(value, list) else value


def _format_estimate(interval: tuple[float | None, float | None, float | None]) -> str:
    if interval[0] is None:
        return "undefined"
    value, low, high = (None if number is None else format_number(number, _DECIMALS) for number in interval)
    return f"{value}" if low is None else f"{value} [{low}, {high}]"


def format_columns(rows: list[list[str]]) -> str:
    """Return `rows` as lines of left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
