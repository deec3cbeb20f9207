"""Interval plots: a dot for each score, and a bar for its 95% confidence interval."""

from collections.abc import Iterable, Sequence
from statistics import median, quantiles

from django.utils.safestring import SafeString, mark_safe

from blindrun.charts.svg import (
    ACCENT_COLOUR,
    MUTED_COLOUR,
    PUBLISHED_COLOUR,
    Scale,
    render_line,
    render_svg,
    render_text,
)
from blindrun.core.schemas.leaderboards import LeaderboardRow, ReferenceMark
from blindrun.core.schemas.results import Estimate
from blindrun.queries.published_figures import assign_marks

ROW_HEIGHT, PLOT_WIDTH, CHARACTER_WIDTH = 22, 400, 7


def fit_scale(estimates: Iterable[Estimate], *, steps: int = 4) -> Scale:
    """Return a scale of about `steps` steps that covers all `estimates` and their intervals."""
    return Scale.from_values(
        (number for estimate in estimates for number in (estimate.value, estimate.low, estimate.high)), steps=steps
    )


def fit_scale_without_outliers(estimates: Sequence[Estimate], published: Sequence[float] = ()) -> Scale:
    """Return a scale that covers `published`, the first of `estimates`, and the others except for outliers.

    An outlier, such as a constant baseline, would make every other bar too short to read.
    """
    defined = [(value, estimate) for estimate in estimates if (value := estimate.value) is not None]
    if len(defined) < 4:
        return fit_scale([*estimates, *map(Estimate, published)])
    first_quartile, median_value, third_quartile = quantiles((value for value, _ in defined), method="inclusive")
    width = median((estimate.high or 0) - (estimate.low or 0) for _, estimate in defined)
    max_distance = 4 * max(width, third_quartile - first_quartile)
    inliers = [estimate for value, estimate in defined if not max_distance or abs(value - median_value) <= max_distance]
    return fit_scale([defined[0][1], *inliers, *map(Estimate, published)], steps=8)


def render_interval_bar(
    estimate: Estimate,
    scale: Scale,
    *,
    highlighted: bool = True,
    reference: float | None = None,
    published: Sequence[float] = (),
) -> SafeString:
    """Return the SVG of `estimate` that fills a table cell, with a line at `reference` and diamonds at `published`.

    It is hidden from screen readers, because the adjacent cell has the same values.
    """
    reference_line = "" if reference is None else render_line(x := _format_position(scale, reference), 0, x, "100%")
    marks = _render_marks(estimate, scale, "50%", highlighted) + (
        _render_diamonds(published, scale, "50%") if published else ""
    )
    return mark_safe(f'<svg class="bar" aria-hidden="true">{reference_line}{marks}</svg>')


def render_axis(scale: Scale) -> SafeString:
    """Return the SVG axis for the header of a column of interval bars."""
    labels = render_text(0, 12, scale.format_tick(scale.low)) + render_text(
        "100%", 12, scale.format_tick(scale.high), anchor="end"
    )
    return mark_safe(f'<svg class="bar axis" aria-hidden="true">{labels}{render_line(0, 17, "100%", 17)}</svg>')


def render_ranking_chart(
    rows: Sequence[LeaderboardRow], metric: str, marks: Sequence[ReferenceMark] = ()
) -> SafeString:
    """Return a standalone SVG chart of `metric`, with one line for each of `rows`.

    Each of `marks` is a diamond on its baseline's line, or on an unranked line if the baseline has no row.
    """
    row_marks, other_marks = assign_marks(rows, marks)
    lines = [
        (str(row.rank or "–"), row.tagged_name, row.get_estimate(metric), bool(row.tied_with_first), line_marks)
        for row, line_marks in zip(rows, row_marks, strict=True)
    ]
    lines += [("", f"{name} (published)", Estimate(), False, line_marks) for name, line_marks in other_marks.items()]
    scale = fit_scale([*(row.get_estimate(metric) for row in rows), *(Estimate(mark.value) for mark in marks)], steps=6)
    plot, names, left, bottom = [], [], 100, ROW_HEIGHT * len(lines) + 8
    for tick in scale.ticks:
        x = _format_position(scale, tick)
        plot += [render_line(x, 0, x, bottom), render_text(x, bottom + 15, scale.format_tick(tick), anchor="middle")]
    for index, (rank, name, estimate, is_tied, line_marks) in enumerate(lines):
        y = ROW_HEIGHT * index + 15
        left = max(left, 50 + CHARACTER_WIDTH * len(name))
        names += [render_text(26, y + 4, rank, anchor="end"), render_text(34, y + 4, name, muted=False)]
        plot.append(_render_marks(estimate, scale, y, is_tied))
        plot.append(_render_diamonds([mark.value for mark in line_marks], scale, y))
    caption = f"{metric}, with 95% intervals" + "; a diamond is a published figure" * bool(marks)
    plot.append(render_text("50%", bottom + 34, caption, anchor="middle"))
    inner = f'<svg x="{left}" width="{PLOT_WIDTH}" overflow="visible">{"".join(plot)}</svg>'
    return render_svg(left + PLOT_WIDTH + 24, bottom + 44, f"Teams by {metric}", [*names, inner])


def _render_diamonds(values: Iterable[float], scale: Scale, y: int | str) -> str:
    """Return a hollow diamond at height `y` for each of the published `values`."""
    diamond = '<path d="M0-6 6 0 0 6-6 0Z" fill="none" stroke="currentColor" stroke-width="1.5"/>'
    attributes = f'class="published" color="{PUBLISHED_COLOUR}" y="{y}" overflow="visible"'
    return "".join(f'<svg {attributes} x="{_format_position(scale, value)}">{diamond}</svg>' for value in values)


def _render_marks(estimate: Estimate, scale: Scale, y: int | str, highlighted: bool) -> str:
    """Return the dot and bar of `estimate` at height `y`, or an arrow if its value is outside `scale`."""
    value, low, high = estimate.value, estimate.low, estimate.high
    if value is None:
        return ""
    if not scale.low - scale.step / 100 <= value <= scale.high + scale.step / 100:
        arrow, anchor = ("←", "start") if value < scale.low else ("→", "end")
        position = f'x="{_format_position(scale, value)}" y="{y}" dy="4" text-anchor="{anchor}"'
        return f'<text class="label" {position} fill="{MUTED_COLOUR}">{arrow}</text>'
    interval_line = ""
    if low is not None and high is not None:
        endpoints = f'x1="{_format_position(scale, low)}" x2="{_format_position(scale, high)}" y1="{y}" y2="{y}"'
        interval_line = f'<line {endpoints} stroke="currentColor" stroke-width="8" opacity=".35"/>'
    dot = f'<circle cx="{_format_position(scale, value)}" cy="{y}" r="3.5" fill="currentColor"/>'
    css_class, colour = ("strong", ACCENT_COLOUR) if highlighted else ("faint", MUTED_COLOUR)
    return f'<g class="{css_class}" color="{colour}">{interval_line}{dot}</g>'


def _format_position(scale: Scale, number: float) -> str:
    return f"{100 * scale.normalise(number):.1f}%"
