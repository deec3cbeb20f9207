"""Tables and heat maps of a run's slices and confusion matrix. Colours depend only on disclosed values."""

import heapq
import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from django.core.paginator import Paginator
from django.utils.safestring import SafeString

from blindrun.charts.intervals import fit_scale, render_axis, render_interval_bar
from blindrun.core.schemas.results import ConfusionMatrix, Estimate, TrackResult
from blindrun.queries.leaderboard.ranking import get_direction, get_sort_key
from blindrun_tasks.spec import TaskSpec

MAX_HEAT = 6
MAX_MATRIX_LABELS = 40  # a larger confusion matrix is shown as its most frequent errors
MAX_LISTED_ERRORS = 50
MAX_HEAT_MAP_CELLS = 1000  # over all heat maps of a page; further slicings are shown as tables
SLICES_PER_PAGE = 200


class SliceCell(NamedTuple):
    estimate: Estimate | None
    decimals: int
    heat: int | None = None


class SliceRow(NamedTuple):
    name: str
    cells: list[SliceCell]
    item_count: int | None = None
    bar: SafeString | str = ""


class SliceTable(NamedTuple):
    title: str
    columns: list[str]
    rows: list[SliceRow]
    axis: SafeString | str = ""


class ConfusionTable(NamedTuple):
    """A confusion matrix for the template: all its `rows`, or for many labels its most frequent `errors`."""

    labels: list[str]
    rows: Sequence[tuple[str, list[tuple[str, str, int]]]] = ()
    errors: Sequence[tuple[str, str, int]] = ()


def is_keyword_slice(slice_name: str) -> bool:
    return slice_name.startswith("keyword=")


def get_slice_context(
    spec: TaskSpec, result: TrackResult, selected_metric: str | None, page_number: str | None = None
) -> dict[str, Any]:
    """Return the template context for the slices and confusion matrix of `result`.

    `selected_metric` is the metric of the heat maps, and `page_number` selects a page of the slice tables.
    """
    track_metrics = spec.get_track(result.track).metrics
    slice_names = [name for name, metrics in result.slices.items() if set(metrics) & set(track_metrics)]
    metrics = [metric for metric in track_metrics if any(metric in result.slices[name] for name in slice_names)]
    metric = selected_metric if selected_metric in metrics else next(iter(metrics), "")
    heat_maps, rows, cell_budget = [], [], MAX_HEAT_MAP_CELLS
    for fields, values in _group_by_slicing(spec, slice_names).items():
        cell_count = len({key[:-1] for key in values.values()}) * len({key[-1] for key in values.values()})
        if len(fields) > 1 and cell_count <= cell_budget:
            cell_budget -= cell_count
            heat_maps.append(_build_heat_map(fields, values, result, metric, get_direction(spec, metric)))
        else:
            rows += [(", ".join(fields), name, ", ".join(key)) for name, key in values.items()]
    page = Paginator(rows, SLICES_PER_PAGE).get_page(page_number)
    tables = [
        _build_slice_table(title, {name: value for _, name, value in group}, result, metrics)
        for title, group in groupby(page, key=lambda row: row[0])
    ]
    return {
        "slice_metrics": metrics,
        "slice_metric": metric,
        "heat_maps": heat_maps,
        "slice_tables": tables,
        "page": page,
        "confusion": _build_confusion_table(result.confusion) if result.confusion else None,
        **_get_subgroup_context(spec, result),
    }


def _get_subgroup_context(spec: TaskSpec, result: TrackResult) -> dict[str, Any]:
    """Return the table of the slices that have subgroup metrics, worst first, and those metrics' declarations."""
    present = {metric for metrics in result.slices.values() for metric in metrics}
    declarations = [metric for metric in spec.kind_declaration.subgroup_metrics if metric.name in present]
    if not (columns := [metric.name for metric in declarations]):
        return {"subgroups": None}
    names = [name for name, metrics in result.slices.items() if metrics.keys() & columns]
    names.sort(key=lambda name: _get_value(result, name, columns[0], missing=float("inf")))
    titles = {name: name.partition("=")[2] for name in names}
    table = _build_slice_table(names[0].partition("=")[0], titles, result, columns)
    return {"subgroups": table, "subgroup_metrics": declarations}


def _group_by_slicing(spec: TaskSpec, names: list[str]) -> dict[tuple[str, ...], dict[str, tuple[str, ...]]]:
    """Return the field values of each slice in `names`, grouped by the slicing's fields.

    A value can contain commas, so slicings with more fields are matched first.
    """
    patterns = {
        fields: re.compile(",".join(f"{re.escape(field)}=(.*?)" for field in fields), re.DOTALL)
        for fields in sorted(spec.slice_fields, key=len, reverse=True)
    }
    slicings: dict[tuple[str, ...], dict[str, tuple[str, ...]]] = {fields: {} for fields in spec.slice_fields}
    for name in names:
        for fields, pattern in patterns.items():
            if match := pattern.fullmatch(name):
                slicings[fields][name] = match.groups()
                break
    return {fields: values for fields, values in slicings.items() if values}


def _build_slice_table(title: str, titles: dict[str, str], result: TrackResult, metrics: list[str]) -> SliceTable:
    """Return a table of `metrics` with a row for each slice in `titles`, which maps slice names to row titles."""
    plotted_estimates = {name: result.slices[name].get(metrics[0], Estimate()) for name in titles}
    scale = fit_scale(plotted_estimates.values())
    rows = [
        SliceRow(
            row_title,
            [_build_cell(result, name, metric) for metric in metrics],
            result.slice_items.get(name),
            render_interval_bar(plotted_estimates[name], scale),
        )
        for name, row_title in titles.items()
    ]
    return SliceTable(title, metrics, rows, render_axis(scale))


def _build_heat_map(
    fields: tuple[str, ...], values: dict[str, tuple[str, ...]], result: TrackResult, metric: str, direction: str
) -> SliceTable:
    """Return a heat map of `metric`, with a column for each value of the last of `fields`. Higher heat is better."""
    grid = {(", ".join(key[:-1]), key[-1]): _build_cell(result, name, metric) for name, key in values.items()}
    cell_values = {position: cell.estimate.value for position, cell in grid.items() if cell.estimate}
    scores = {position: -get_sort_key(direction)(value) for position, value in cell_values.items() if value is not None}
    low, high = min(scores.values(), default=0), max(scores.values(), default=0)
    for position, score in scores.items():
        grid[position] = grid[position]._replace(
            heat=round(MAX_HEAT * ((score - low) / (high - low) if high > low else 0.5))
        )
    row_names, columns = (sorted({position[axis] for position in grid}) for axis in (0, 1))
    rows = [SliceRow(row, [grid.get((row, column), SliceCell(None, 0)) for column in columns]) for row in row_names]
    return SliceTable(" by ".join(fields), columns, rows)


def _build_confusion_table(confusion: ConfusionMatrix) -> ConfusionTable:
    """Return each cell's count, fraction of the true label's items, and heat.

    For many labels, return the top errors.
    """
    labels = confusion.labels
    if len(labels) > MAX_MATRIX_LABELS:
        errors = (
            (count, true_index, predicted_index)
            for true_index, counts in enumerate(confusion.counts)
            for predicted_index, count in enumerate(counts)
            if count and predicted_index != true_index
        )
        top_errors = heapq.nlargest(MAX_LISTED_ERRORS, errors, key=lambda error: error[0])
        return ConfusionTable(
            labels, errors=[(labels[true], labels[predicted], count) for count, true, predicted in top_errors]
        )
    rows = []
    for label, counts in zip(confusion.labels, confusion.counts, strict=True):
        total = sum(counts) or 1
        rows.append(
            (label, [(f"{count:,}", f"{count / total:.0%}", round(MAX_HEAT * count / total)) for count in counts])
        )
    return ConfusionTable(labels, rows)


def _build_cell(result: TrackResult, name: str, metric: str) -> SliceCell:
    return SliceCell(result.slices[name].get(metric), result.slice_decimals[name])


def _get_value(result: TrackResult, name: str, metric: str, *, missing: float) -> float:
    value = result.slices[name].get(metric, Estimate()).value
    return missing if value is None else value
