"""A phase's tables and charts for the overview paper. They have exact scores, so only organisers can export them."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from operator import attrgetter
from pathlib import Path

from django.db.models import QuerySet

from blindrun.access.permissions import RequestUser, is_organiser, require_permission
from blindrun.charts.intervals import render_ranking_chart
from blindrun.charts.progress import render_progress_chart
from blindrun.export import latex
from blindrun.export.spreadsheets import encode_csv
from blindrun.models import LeaderboardEntry, Phase, Team, Track
from blindrun.queries.leaderboard import Leaderboard, load_leaderboard
from blindrun.queries.leaderboard.progress import load_progress
from blindrun.queries.leaderboard.ranking import order_metrics

FileBuilders = dict[str, Callable[[], bytes]]
BOUNDS = ("value", "low", "high")
ROW_FIELDS = ("rank", "team", "is_baseline", "late", "tied_with_first", "name", "run", "runtime_s", "peak_memory_bytes")
TEAM_FIELDS = ("name", "affiliation", "description", "paper_url", "is_baseline")
_get_bounds, _get_row_fields = attrgetter(*BOUNDS), attrgetter(*ROW_FIELDS)


def get_paper_file_builders(user: RequestUser, phase: Phase) -> FileBuilders:
    """Return each file name of `phase`, with a function that builds its content on demand."""
    require_permission(user, is_organiser, phase.task)
    files: FileBuilders = {
        "teams.csv": lambda: encode_csv([TEAM_FIELDS, *_get_listed_teams(phase).values_list(*TEAM_FIELDS)]),
        "teams.tex": lambda: latex.render_team_paragraphs(_get_listed_teams(phase).filter(is_baseline=False)).encode(),
    }
    for track in phase.task.tracks.all():
        files |= _get_track_file_builders(user, phase, track)
    return files


def write_paper_files(user: RequestUser, phase: Phase, output_directory: Path) -> None:
    """Write all tables and charts of `phase` to `output_directory`."""
    output_directory.mkdir(exist_ok=True)
    for name, build in get_paper_file_builders(user, phase).items():
        (output_directory / name).write_bytes(build())


def _get_track_file_builders(user: RequestUser, phase: Phase, track: Track) -> FileBuilders:
    load_teams, load_finals = (
        cache(partial(load_leaderboard, user, phase, track, view=view)) for view in ("teams", "finals")
    )
    return {
        f"{track.name}-results.csv": lambda: encode_csv(_generate_result_rows(load_teams())),
        f"{track.name}-results.tex": lambda: latex.render_results_table(
            load_teams(), load_teams().load_rows()
        ).encode(),
        f"{track.name}-finals.csv": lambda: encode_csv(_generate_result_rows(load_finals())),
        f"{track.name}-slices.csv": lambda: encode_csv(_generate_slice_rows(load_finals())),
        f"{track.name}-ranking.svg": lambda: _render_ranking(load_teams()).encode(),
        f"{track.name}-progress.svg": lambda: render_progress_chart(
            load_progress(load_teams(), include_all_runs=True)
        ).encode(),
    }


def _render_ranking(leaderboard: Leaderboard) -> str:
    marks = [mark for mark in leaderboard.reference_marks if mark.metric == leaderboard.metric and not mark.other_data]
    return render_ranking_chart(leaderboard.load_rows(), leaderboard.metric, marks)


def _get_listed_teams(phase: Phase) -> QuerySet[Team]:
    team_ids = LeaderboardEntry.objects.filter(phase=phase).values("team")
    return Team.objects.filter(pk__in=team_ids, edition="").order_by("name")


def _generate_result_rows(leaderboard: Leaderboard) -> Iterator[Sequence[object]]:
    yield [
        *ROW_FIELDS,
        *(name + suffix for name in leaderboard.metrics for suffix in ("", "_low", "_high")),
        "precomputed",
        "edition",
    ]
    for row in leaderboard.load_rows():
        numbers = (number for name in leaderboard.metrics for number in _get_bounds(row.get_estimate(name)))
        yield [*_get_row_fields(row), *numbers, row.precomputed, row.edition]


def _generate_slice_rows(leaderboard: Leaderboard) -> Iterator[Sequence[object]]:
    yield ["team", "run", "slice", "items", "metric", *BOUNDS]
    records = leaderboard.leaderboard_entries.order_by("run").values_list("team__name", "run", "score__detail__data")
    for team, run, detail in records.iterator(100):
        for name, metrics in sorted(detail["slices"].items()):
            for metric in order_metrics(leaderboard.metrics, metrics):
                yield [team, run, name, detail["sizes"][name]["items"], metric, *map(metrics[metric].get, BOUNDS)]
