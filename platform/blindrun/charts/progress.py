"""The progress chart: a step line of the best score so far, and a dot for each run."""

from datetime import UTC, datetime

from django.utils.safestring import SafeString

from blindrun.charts.svg import (
    ACCENT_COLOUR,
    MUTED_COLOUR,
    TEAM_COLOUR,
    Scale,
    escape_xml,
    render_line,
    render_svg,
    render_text,
)
from blindrun.core.formatting import format_number
from blindrun.queries.leaderboard.progress import Progress, ProgressPoint

HEIGHT, LEFT, TOP, BOTTOM = 340, 56, 30, 310
MIN_SPAN_S, MAX_DAYS_WITH_TIME_LABELS = 4, 5
MAX_POINTS_PER_SERIES = 500


def _sample_points(points: list[ProgressPoint]) -> list[ProgressPoint]:
    """Return at most MAX_POINTS_PER_SERIES evenly spaced elements of `points`, with the first and the last."""
    if len(points) <= MAX_POINTS_PER_SERIES:
        return points
    return [points[index * (len(points) - 1) // (MAX_POINTS_PER_SERIES - 1)] for index in range(MAX_POINTS_PER_SERIES)]


def render_progress_chart(progress: Progress, *, narrow: bool = False) -> SafeString:
    """Return the SVG chart of `progress`. `narrow` selects the layout for phones."""
    width, right, time_step_count = (340, 280, 1) if narrow else (900, 830, 4)
    points = [*progress.finals, *progress.records, *progress.team_points]
    scale = Scale.from_values(point.value for point in points)
    times = [point.entered_at.timestamp() for point in points] or [0]
    start, span_s = min(times), max(max(times) - min(times), MIN_SPAN_S)

    def get_x(time: float) -> float:
        return round(LEFT + 12 + (right - LEFT - 12) * (time - start) / span_s, 1)

    def get_y(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * scale.normalise(value), 1)

    def render_dot(point: ProgressPoint, css_class: str, colour: str, radius: int) -> str:
        position = f'cx="{get_x(point.entered_at.timestamp())}" cy="{get_y(point.value)}" r="{radius}"'
        title = escape_xml(f"{point.team}: {format_number(point.value, point.decimals)}")
        style = f'color="{colour}" fill="currentColor"'
        return f'<circle class="{css_class}" {position} {style}><title>{title}</title></circle>'

    parts = [render_text(8, 14, progress.metric)]
    for tick in scale.ticks:
        parts += [
            render_line(LEFT, get_y(tick), right, get_y(tick)),
            render_text(LEFT - 8, get_y(tick) + 4, scale.format_tick(tick), anchor="end"),
        ]
    time_format = (
        "%d %b %Y"
        if span_s > MAX_DAYS_WITH_TIME_LABELS * 86_400
        else "%d %b %H:%M UTC"
        if span_s > 600
        else "%H:%M:%S UTC"
    )
    for time in (start + span_s * index / time_step_count for index in range(time_step_count + 1) if points):
        parts.append(
            render_text(
                get_x(time), BOTTOM + 22, datetime.fromtimestamp(time, UTC).strftime(time_format), anchor="middle"
            )
        )
    parts += [render_dot(point, "faint", MUTED_COLOUR, 3) for point in _sample_points(progress.finals)]
    if progress.records:
        first, *later = _sample_points(progress.records)
        steps = "".join(f"H{get_x(point.entered_at.timestamp())}V{get_y(point.value)}" for point in later)
        path = f"M{get_x(first.entered_at.timestamp())} {get_y(first.value)}{steps}H{right}"
        style = f'color="{ACCENT_COLOUR}" fill="none" stroke="currentColor" stroke-width="2"'
        parts.append(f'<path class="strong" d="{path}" {style}/>')
    parts += [render_dot(point, "strong", ACCENT_COLOUR, 5) for point in _sample_points(progress.records)]
    parts += [render_dot(point, "own-team", TEAM_COLOUR, 4) for point in _sample_points(progress.team_points)]
    return render_svg(width, HEIGHT, f"The best {progress.metric} over time", parts)
