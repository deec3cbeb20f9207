"""Formatting of the results as Markdown and CSV."""

from collections.abc import Callable
from typing import Any

from blindrun_baselines.reporting.formatting import align_columns, escape_markdown, format_csv
from blindrun_baselines.reproduce.metrics import ALL, MEAN, abbreviate_slice

Record = dict[str, Any]

_LEGEND = (
    "Brackets hold 95% intervals for the sampling of test groups. The standard deviations show the variation from "
    "training and draws. Seconds are a run's mean time, excluding the work that it shared with earlier runs."
)


def format_results_markdown(results: Record) -> str:
    experiments = results["experiments"]
    tables: dict[tuple[Any, ...], list[Record]] = {}
    for experiment in experiments:
        table_key = tuple(experiment[key] for key in ("dataset", "split", "track", "metrics", "slices"))
        tables.setdefault(table_key, []).append(experiment)
    blocks = [f"# {escape_markdown(results['title'])}", escape_markdown(results["note"])]
    for (dataset, split, track, metrics, slices), rows in tables.items():
        has_several_tracks = len({key[2] for key in tables if key[0] == dataset}) > 1
        blocks.append("## " + escape_markdown(", ".join([dataset, split, *[track] * has_several_tracks])))
        blocks.append(_format_table(rows, _build_main_columns(metrics, MEAN if slices else ALL)))
        if slices:
            blocks += [f"{escape_markdown(metrics[0])} by slice, with the published score in parentheses:"]
            blocks += [
                _format_table(
                    rows,
                    {
                        abbreviate_slice(slice_name): _create_slice_formatter(metrics[0], slice_name)
                        for slice_name in (*slices, MEAN)
                    },
                )
            ]
        names_by_note: dict[str, list[str]] = {}
        for row in rows:
            names_by_note.setdefault(row["note"], []).append(row["name"])
        blocks.append(
            "\n".join(
                f"- {escape_markdown(', '.join(names) + ': ' + note)}" for note, names in names_by_note.items() if note
            )
        )
    return "\n\n".join(filter(None, [*blocks, _LEGEND * bool(tables)])) + "\n"


def format_results_csv(results: Record) -> str:
    rows = [
        {"experiment": experiment["name"]}
        | {key: experiment[key] for key in ("dataset", "system", "train_size", "split", "track")}
        | {key: value for key, value in summary.items() if key != "values"}
        | {"reference": experiment["reference"], "runs": len(experiment["runs"]), "planned": experiment["planned"]}
        | {"seconds": experiment["seconds"], "note": experiment["note"]}
        for experiment in results["experiments"]
        for summary in experiment["figures"]
    ]
    return format_csv(rows)


def _build_main_columns(metrics: tuple[str, ...], slice_name: str) -> dict[str, Callable[[Record], str]]:
    def create_formatter(metric: str, key: str, sign: str = "") -> Callable[[Record], str]:
        return lambda row: _format_estimate(_get_summary(row, metric, slice_name), key, sign)

    columns = {}
    for metric in metrics:
        columns[f"mean {metric}" if slice_name == MEAN else metric] = create_formatter(metric, "mean")
        columns[f"published {metric}"] = create_formatter(metric, "published")
        if metric == metrics[0]:
            columns |= {
                f"sd {source}": create_formatter(metric, f"sd_{source}") for source in ("runs", "seeds", "draws")
            }
    return columns | {
        "reference": lambda row: escape_markdown(row["reference"] or ""),
        **{f"{metric} difference": create_formatter(metric, "difference", "+") for metric in metrics},
        "McNemar p": lambda row: " ".join(f"{p:.2g}" for p in row["mcnemar_p"]),
        "published difference": create_formatter(metrics[0], "published_difference", "+"),
        "runs": lambda row: f"{len(row['runs'])}" + f" of {row['planned']}" * (len(row["runs"]) < row["planned"]),
        "seconds": lambda row: f"{row['seconds']:,.1f}" if row["runs"] else "",
    }


def _create_slice_formatter(metric: str, slice_name: str) -> Callable[[Record], str]:
    def format_cell(row: Record) -> str:
        summary = _get_summary(row, metric, slice_name)
        measured, published = ("" if summary[key] is None else f"{summary[key]:.3f}" for key in ("mean", "published"))
        return f"{measured} ({published})".strip() if published else measured

    return format_cell


def _get_summary(row: Record, metric: str, slice_name: str) -> Record:
    """Return the record in the row's `figures` for `metric` and `slice_name`."""
    return next(summary for summary in row["figures"] if (summary["metric"], summary["slice"]) == (metric, slice_name))


def _format_estimate(summary: Record, key: str, sign: str) -> str:
    """Format the value of `key` in `summary`, with its interval if it has one. `sign` is a format flag."""
    low, high = (summary.get(side if key == "mean" else f"{key}_{side}") for side in ("low", "high"))
    value = "" if summary[key] is None else f"{summary[key]:{sign}.3f}"
    return value if low is None else f"{value} [{low:{sign}.3f}, {high:{sign}.3f}]"


def _format_table(rows: list[Record], columns: dict[str, Callable[[Record], str]]) -> str:
    """Return `rows` as a Markdown table, without the columns that are empty."""
    filled_columns = [["experiment", *(escape_markdown(row["name"]) for row in rows)]]
    filled_columns += [
        [escape_markdown(title), *cells]
        for title, format_cell in columns.items()
        if any(cells := [*map(format_cell, rows)])
    ]
    return align_columns(filled_columns)
