"""A leaderboard's HTML table. It is built in Python, because a template loop over its cells is too slow."""

from collections.abc import Sequence
from html import escape
from urllib.parse import urlencode

from django.http import QueryDict
from django.urls import reverse
from django.utils.safestring import SafeString, mark_safe

from blindrun.access.visibility import Disclosure
from blindrun.charts.intervals import fit_scale_without_outliers, render_axis, render_interval_bar
from blindrun.charts.svg import Scale
from blindrun.core.schemas.leaderboards import LeaderboardRow, ReferenceMark
from blindrun.core.schemas.results import Estimate
from blindrun.queries.leaderboard import Leaderboard
from blindrun.queries.published_figures import assign_marks
from blindrun.templatetags.blindrun import fixed_point

TIE_MARK = '<abbr class="tie" title="Not significantly different from first">≈</abbr> '
FILTER_PARAMETERS = ("phase", "track", "view", "as", "published")
MAX_METRIC_COLUMNS = 7
MAX_UNBROKEN_TITLE_LENGTH = 11


def render_leaderboard_table(
    leaderboard: Leaderboard,
    rows: Sequence[LeaderboardRow],
    query: QueryDict,
    user_team_id: int | None,
    marks: Sequence[ReferenceMark] = (),
) -> SafeString:
    """Return the table of `rows` and the published `marks`, highlighting the team `user_team_id`.

    Sort links preserve the filters in `query`.
    """
    scale = fit_scale_without_outliers(
        [row.get_estimate(leaderboard.metric) for row in rows],
        [mark.value for mark in marks if mark.metric == leaderboard.metric],
    )
    parameters = {key: str(query[key]) for key in FILTER_PARAMETERS if key in query}
    parameters |= {"slice": leaderboard.slice} if leaderboard.slice else {}
    header_cells = [
        '<th scope="col" class="number">Rank</th>',
        _render_header_cell(leaderboard, {"team": "Team"}, parameters, css_class=""),
    ]
    for metric in get_metric_columns(leaderboard):
        header_cells.append(_render_header_cell(leaderboard, {metric: metric}, parameters))
        if metric == leaderboard.metric:
            header_cells.append(f'<th scope="col" class="plot" aria-label="95% interval">{render_axis(scale)}</th>')
    if leaderboard.disclosure is Disclosure.OPEN:
        header_cells.append(_render_header_cell(leaderboard, {"runtime": "Runtime", "memory": "Memory"}, parameters))
    best_value = next(
        (ranked_score.value for ranked_score in leaderboard.ranked_scores if ranked_score.rank == 1), None
    )
    if leaderboard.disclosure is Disclosure.PUBLISHED:  # a published ranking holds unrounded values
        best_value = leaderboard.score_filter.round_value(leaderboard.metric, best_value, 0)
    reference = best_value if best_value is not None and scale.low <= best_value <= scale.high else None
    body = _TableBody(leaderboard, scale, reference)
    row_marks, other_marks = assign_marks(rows, marks)
    lines = [
        body.render_row(row, line_marks, is_user_team=row.team_id == user_team_id)
        for row, line_marks in zip(rows, row_marks, strict=True)
    ]
    lines += [body.render_reference_row(name, line_marks) for name, line_marks in other_marks.items()]
    header = "".join(header_cells)
    return mark_safe(
        f'<table class="leaderboard"><thead><tr>{header}</tr></thead><tbody>{"".join(lines)}</tbody></table>'
    )


def _render_header_cell(
    leaderboard: Leaderboard, titles: dict[str, str], parameters: dict[str, str], css_class: str = "number"
) -> str:
    """Return a header cell with a sort link for each column in `titles`. Each link's query includes `parameters`."""
    aria_sort, links = "", []
    for column, title in titles.items():
        best_direction = leaderboard.get_direction(column) if column in leaderboard.metrics else ""
        attributes = f' title="{best_direction.capitalize()} is better"' if best_direction else ""
        if leaderboard.sort in (column, f"-{column}"):
            direction = "descending" if (best_direction == "higher") == (leaderboard.sort == column) else "ascending"
            aria_sort, attributes = f' aria-sort="{direction}"', f'{attributes} class="{direction}"'
        query = urlencode(parameters | {"sort": f"-{column}" if leaderboard.sort == column else column})
        label = escape(title).replace("_", "_<wbr>") if len(title) > MAX_UNBROKEN_TITLE_LENGTH else escape(title)
        links.append(f'<a href="?{escape(query)}"{attributes}>{label}</a>')
    return f'<th scope="col" class="{css_class}"{aria_sort}>{"<br>".join(links)}</th>'


class _TableBody:
    """Renders the rows of `leaderboard`. Their bars are on `scale`, with a line at the value `reference`."""

    def __init__(self, leaderboard: Leaderboard, scale: Scale, reference: float | None) -> None:
        self._leaderboard, self._scale, self._reference = leaderboard, scale, reference
        self._metrics, self._baselines = get_metric_columns(leaderboard), leaderboard.phase.task.baselines
        self._run_url_prefix = reverse("run", args=[0]).removesuffix("0/")

    def render_row(self, row: LeaderboardRow, marks: Sequence[ReferenceMark], *, is_user_team: bool) -> str:
        tied = self._leaderboard.has_ties and bool(row.tied_with_first) and row.rank != 1
        url = f"{self._run_url_prefix}{row.run}/?track={self._leaderboard.track.name}"
        if row.is_baseline and row.team.lower() in self._baselines:
            url = self._get_baseline_url(row.team)
        team = f'<a href="{url}">{escape(row.team)}</a>'
        if row.precomputed:  # only a baseline can be, and two tags would crowd the cell
            team += ' <span class="tag precomputed">precomputed</span>'
            team += f' <span class="tag">data v{row.data_version}</span>' if row.data_version else ""
        for tag in () if row.precomputed else (*row.tags, *["your team"] * is_user_team):
            team += f' <span class="tag">{escape(tag)}</span>'
        if row.name and row.name != row.team:
            team += f"<small>{escape(row.name)}</small>"
        cells = f'<td class="number rank">{TIE_MARK * tied}{row.rank or "–"}</td><th scope="row">{team}</th>'
        cells += self._render_metric_cells(row, marks, highlighted=tied or row.rank == 1)
        if self._leaderboard.disclosure is Disclosure.OPEN:
            cells += f'<td class="number usage">{row.runtime or "–"}<br>{row.memory}</td>'
        return f"""<tr{' class="own-team"' * is_user_team}>{cells}</tr>"""

    def render_reference_row(self, name: str, marks: Sequence[ReferenceMark]) -> str:
        """Return an unranked row with the `marks` of the baseline `name`, which has no row of its own."""
        link = f'<a href="{self._get_baseline_url(name)}">{escape(name)}</a>'
        cells = f'<td></td><th scope="row">{link} <span class="tag published">published</span></th>'
        cells += self._render_metric_cells(None, marks, highlighted=False)
        return f'<tr class="reference">{cells}{"<td></td>" * (self._leaderboard.disclosure is Disclosure.OPEN)}</tr>'

    def _render_metric_cells(
        self, row: LeaderboardRow | None, marks: Sequence[ReferenceMark], *, highlighted: bool
    ) -> str:
        cells = []
        for metric in self._metrics:
            estimate, decimals = (row.get_estimate(metric), row.decimals) if row else (Estimate(), 0)
            value = fixed_point(estimate.value, decimals) if row else ""
            labels = "".join(_render_mark(mark) for mark in marks if mark.metric == metric) if marks else ""
            if metric == self._leaderboard.metric:
                published = [mark.value for mark in marks if mark.metric == metric]
                bar = render_interval_bar(
                    estimate, self._scale, highlighted=highlighted, reference=self._reference, published=published
                )
                interval = f"<small>{_format_interval(estimate, decimals)}</small>"
                cells.append(f'<td class="number total">{value}{interval}{labels}</td><td class="plot">{bar}</td>')
            else:
                cells.append(f'<td class="number">{value}{labels}</td>')
        return "".join(cells)

    def _get_baseline_url(self, name: str) -> str:
        phase, track = self._leaderboard.phase, self._leaderboard.track
        url = reverse("baseline", args=[phase.task.slug, self._baselines[name.lower()].name])
        return f"{url}?phase={phase.pk}&amp;track={track.name}"


def _render_mark(mark: ReferenceMark) -> str:
    title = f"Published{' on another corpus' * mark.other_data}: {mark.source}"
    return f'<small class="published" title="{escape(title)}">◇ {mark.value:g}{"*" * mark.other_data}</small>'


def _format_interval(estimate: Estimate, decimals: int) -> str:
    low, high = estimate.low, estimate.high
    return (
        "" if low is None else f"{fixed_point(low, decimals)}{' to ' if low < 0 else '–'}{fixed_point(high, decimals)}"
    )


def get_metric_columns(leaderboard: Leaderboard) -> list[str]:
    """Return the first MAX_METRIC_COLUMNS metrics, and the metric that determines the ranks.

    More would push runtime and memory off the screen. A run's page and the API have all metrics.
    """
    return [
        name
        for index, name in enumerate(leaderboard.metrics)
        if index < MAX_METRIC_COLUMNS or name == leaderboard.metric
    ]
