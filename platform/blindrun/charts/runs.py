"""The chart on a run's page, for each type of `ChartJson`. Each has a table of its values, and fits a phone."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from django.utils.safestring import SafeString

from blindrun.charts.svg import ACCENT_COLOUR, MUTED_COLOUR, Scale, escape_xml, render_line, render_svg, render_text
from blindrun_tasks.core.formatting import format_count
from blindrun_tasks.data.score_json import ChartJson, GridChartJson, LabelChartJson, ReliabilityChartJson, SpanChartJson

WIDTH, HEIGHT = 340, 300
LEFT, RIGHT, TOP, BOTTOM = 52, 320, 28, 258
MAX_LABELS, MAX_LABEL_CHARACTERS, LABEL_ROW_HEIGHT = 30, 28, 36
_UNIT_SCALE = Scale(0, 1, 0.2)
_ACCENT_FILL = f'class="strong" color="{ACCENT_COLOUR}" fill="currentColor"'


class RunChart(NamedTuple):
    """A chart with its caption, and its values as the table `rows` under the header `columns`."""

    title: str
    svg: SafeString
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class _Axes:
    x_scale: Scale
    y_scale: Scale

    def get_x(self, number: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * self.x_scale.normalise(number), 1)

    def get_y(self, number: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * self.y_scale.normalise(number), 1)

    def render_grid(self, x_title: str, y_title: str) -> list[str]:
        parts = [render_text(0, 12, y_title), render_text((LEFT + RIGHT) / 2, HEIGHT - 5, x_title, anchor="middle")]
        for tick in self.x_scale.ticks:
            x, label = self.get_x(tick), self.x_scale.format_tick(tick)
            parts += [render_line(x, TOP, x, BOTTOM), render_text(x, BOTTOM + 17, label, anchor="middle")]
        for tick in self.y_scale.ticks:
            y, label = self.get_y(tick), self.y_scale.format_tick(tick)
            parts += [render_line(LEFT, y, RIGHT, y), render_text(LEFT - 6, y + 4, label, anchor="end")]
        return parts

    def render_diagonal(self) -> str:
        """Return the dashed line on which both coordinates are equal, or "" if it is outside the axes."""
        low, high = max(self.x_scale.low, self.y_scale.low), min(self.x_scale.high, self.y_scale.high)
        path = f"M{self.get_x(low)} {self.get_y(low)}L{self.get_x(high)} {self.get_y(high)}"
        style = f'class="faint" color="{MUTED_COLOUR}" stroke="currentColor" stroke-dasharray="4 4"'
        return f'<path d="{path}" {style}/>' if low < high else ""

    def render_cell(
        self, x_range: tuple[float, float], y_range: tuple[float, float], title: str, opacity: float
    ) -> str:
        (left, right), (bottom, top) = map(self.get_x, x_range), map(self.get_y, y_range)
        width, height = max(right - left - 1, 2), max(bottom - top, 2)
        return _render_rectangle(left + 0.5, bottom - height, width, height, title, opacity)


def build_run_chart(chart: ChartJson) -> RunChart:
    match chart["type"]:
        case "labels":
            return _build_label_chart(chart)
        case "spans":
            return _build_span_chart(chart)
        case "reliability":
            return _build_reliability_chart(chart)
        case "grid":
            return _build_grid_chart(chart)


def _build_label_chart(chart: LabelChartJson) -> RunChart:
    """Return a bar of F1 for each of the MAX_LABELS labels with the largest support."""
    title, labels, support = "F1 for each label", chart["labels"], chart["support"]
    indices = sorted(range(len(labels)), key=lambda index: -support[index])[:MAX_LABELS]
    parts, rows = [], []
    for position, index in enumerate(indices):
        y, label, f1 = LABEL_ROW_HEIGHT * position + 14, labels[index], chart["f1"][index]
        short_label = label if len(label) <= MAX_LABEL_CHARACTERS else label[: MAX_LABEL_CHARACTERS - 1] + "…"
        summary = f"{_format_fraction(f1)} · {format_count(support[index], 'item')}"
        parts += [
            render_text(0, y, short_label, muted=False),
            render_text(WIDTH, y, summary, anchor="end"),
            _render_rectangle(0, y + 5, WIDTH, 10, f"{label}: {summary}", 0.15),
            _render_rectangle(0, y + 5, WIDTH * (f1 or 0), 10, f"{label}: {summary}", 1),
        ]
        fractions = map(_format_fraction, (chart["precision"][index], chart["recall"][index], f1))
        rows.append([label, f"{support[index]:,}", *fractions])
    caption = "A full bar is an F1 of 1. Labels are ordered by the number of items that have them in the truth."
    if len(labels) > MAX_LABELS:
        caption += f" These are the first {MAX_LABELS} of {len(labels):,}; the API has all."
    svg = render_svg(WIDTH, LABEL_ROW_HEIGHT * len(indices), title, parts)
    return RunChart(title, svg, caption, ["Label", "Items", "Precision", "Recall", "F1"], rows)


def _build_span_chart(chart: SpanChartJson) -> RunChart:
    title, bins = (
        "Distribution of char_f1 over items",
        list(zip(pairwise(chart["f1_edges"]), chart["f1_counts"], strict=True)),
    )
    axes = _Axes(_UNIT_SCALE, Scale.from_values([0, max(5, *chart["f1_counts"])]))
    parts = axes.render_grid("char_f1 of an item", "Items")
    parts += [
        axes.render_cell(edges, (0, count), f"{_format_range(edges)}: {format_count(count, 'item')}", 1)
        for edges, count in bins
        if count
    ]
    caption = (
        f"The truth marks {format_count(chart['true_characters'], 'character')}, the run marks "
        f"{chart['predicted_characters']:,}, and both mark {chart['correct_characters']:,}."
    )
    rows = [[_format_range(edges), f"{count:,}"] for edges, count in bins]
    return RunChart(title, render_svg(WIDTH, HEIGHT, title, parts), caption, ["char_f1", "Items"], rows)


def _build_reliability_chart(chart: ReliabilityChartJson) -> RunChart:
    title, axes, max_count = "Reliability diagram", _Axes(_UNIT_SCALE, _UNIT_SCALE), max(chart["counts"])
    parts = [*axes.render_grid("Mean predicted probability", "Mean true probability"), axes.render_diagonal()]
    points, rows = [], []
    bins = zip(pairwise(chart["edges"]), chart["counts"], chart["mean_predicted"], chart["mean_true"], strict=True)
    for edges, count, predicted, true in bins:
        rows.append([_format_range(edges), f"{count:,}", _format_fraction(predicted), _format_fraction(true)])
        if predicted is None or true is None:
            continue
        x, y, radius = axes.get_x(predicted), axes.get_y(true), max(8 * (count / max_count) ** 0.5, 2)
        points.append(f"{x},{y}")
        tooltip = f"<title>Predicted {predicted:.3f}, true {true:.3f}, count {count:,}</title>"
        parts.append(f'<circle cx="{x}" cy="{y}" r="{radius:.1f}" {_ACCENT_FILL}>{tooltip}</circle>')
    style = f'class="strong" color="{ACCENT_COLOUR}" fill="none" stroke="currentColor" stroke-width="1.5"'
    parts.append(f'<polyline points="{" ".join(points)}" {style}/>')
    subject = "all labels" if chart["label"] is None else f"“{chart['label']}”"
    caption = (
        f"The predicted probabilities of {subject}, in bins. A larger dot is a bin with more of them. "
        "A calibrated system lies on the dashed line."
    )
    columns = ["Bin", "Count", "Mean predicted", "Mean true"]
    return RunChart(title, render_svg(WIDTH, HEIGHT, title, parts), caption, columns, rows)


def _build_grid_chart(chart: GridChartJson) -> RunChart:
    title = "True against predicted values"
    axes = _Axes(Scale.from_values(chart["predicted_edges"], steps=4), Scale.from_values(chart["true_edges"]))
    cells = [
        (true_edges, predicted_edges, count)
        for true_edges, counts in zip(pairwise(chart["true_edges"]), chart["counts"], strict=True)
        for predicted_edges, count in zip(pairwise(chart["predicted_edges"]), counts, strict=True)
        if count
    ]
    max_count = max((count for *_, count in cells), default=0)
    parts, rows = axes.render_grid("Predicted value", "True value"), []
    for true_edges, predicted_edges, count in cells:
        true, predicted = _format_range(true_edges), _format_range(predicted_edges)
        rows.append([true, predicted, f"{count:,}"])
        tooltip = f"True {true}, predicted {predicted}: {format_count(count, 'item')}"
        parts.append(axes.render_cell(predicted_edges, true_edges, tooltip, 0.2 + 0.8 * count / max_count))
    parts.append(axes.render_diagonal())
    caption = (
        f"A stronger colour is a cell with more items, up to {max_count:,}. Exact predictions lie on the dashed line."
    )
    return RunChart(title, render_svg(WIDTH, HEIGHT, title, parts), caption, ["True", "Predicted", "Items"], rows)


def _render_rectangle(x: float, y: float, width: float, height: float, title: str, opacity: float) -> str:
    geometry = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
    return f'<rect {geometry} {_ACCENT_FILL} opacity="{opacity:.2f}"><title>{escape_xml(title)}</title></rect>'


def _format_fraction(fraction: float | None) -> str:
    return "–" if fraction is None else f"{fraction:.3f}"


def _format_range(edges: tuple[float, float]) -> str:
    return f"{edges[0]:g} to {edges[1]:g}"
