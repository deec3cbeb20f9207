"""The `leaderboard` command."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from blindrun.cli.options import AsJson, PhaseOption, SlugArgument, create_task_client, format_table
from blindrun.client.terminal import print_result

if TYPE_CHECKING:
    from blindrun.core.schemas.leaderboards import LeaderboardPage, LeaderboardRow

app = typer.Typer()
TIE_NOTE = "Ties are adjusted for the number of runs, so a tied run can differ from first when compared alone."
LIVE_TIE_NOTE = "Live ties use the width of the best run's interval. The paired test at publication can differ."
RESCORING_NOTE = "This leaderboard is incomplete: runs are being scored again, and ranks can change."


@app.command()
def leaderboard(
    slug: SlugArgument,
    phase: PhaseOption = "",
    track: Annotated[str, typer.Option(help="The track to show. Default: the task's first track.")] = "",
    finals: Annotated[bool, typer.Option("--finals", help="Show one row per final run, not per team.")] = False,
    slice: Annotated[str, typer.Option(help="Rank by the scores on this slice, such as lang=de.")] = "",
    sort: Annotated[str, typer.Option(help="The sort key: a metric, team, runtime or memory.")] = "",
    as_json: AsJson = False,
) -> None:
    """Print a task's leaderboard."""
    from blindrun.core.schemas.leaderboards import LeaderboardPage

    client, path = create_task_client(slug)
    view = "finals" if finals else ""
    get_page = partial(
        client.get, f"{path}/leaderboard", LeaderboardPage, phase=phase, track=track, view=view, slice=slice, sort=sort
    )
    page = get_page()
    while len(page.rows) < page.row_count and (next_page := get_page(offset=len(page.rows))).rows:
        page.append_rows(next_page)
    print_result(page, _format_leaderboard(page), as_json=as_json)


def _format_leaderboard(page: LeaderboardPage) -> str:
    from blindrun.client.polling import format_estimate

    has_usage = page.disclosure == "full"

    def build_cells(row: LeaderboardRow) -> list[object]:
        score = format_estimate(row.get_estimate(page.metric), row.decimals)
        is_own_alias = row.anonymous and row.team_id > 0
        tags = [
            *row.tags,
            *["your team"] * is_own_alias,
            *["not significantly different from first"] * _has_tie_mark(row),
        ]
        usage = [row.runtime, row.memory] if has_usage else []
        return [row.rank or "-", row.team, row.name, score, *usage, ", ".join(tags)]

    header = ["rank", "team", "system", f"{page.metric} [95% interval]", *["runtime", "memory"] * has_usage, ""]
    empty_message = "The organisers have not released the scores." if page.disclosure == "word" else "No scores yet."
    title = ", ".join(filter(None, [page.phase, page.track, page.slice]))
    sections = [title, format_table(header, map(build_cells, page.rows), empty_message=empty_message)]
    if page.is_rescoring:
        sections.insert(1, RESCORING_NOTE)
    if any(map(_has_tie_mark, page.rows)):
        sections.append(LIVE_TIE_NOTE if page.level == "live" else TIE_NOTE)
    if marks := [mark for mark in page.reference_marks if mark.metric == page.metric and not mark.other_data]:
        mark_rows = ([mark.baseline, f"{mark.value:g}", mark.source] for mark in marks)
        sections.append(format_table(["published, not ranked", page.metric, "source"], mark_rows, empty_message=""))
    return "\n\n".join(sections)


def _has_tie_mark(row: LeaderboardRow) -> bool:
    return bool(row.tied_with_first) and row.rank != 1
