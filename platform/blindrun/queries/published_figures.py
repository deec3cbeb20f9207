"""Selecting the published figures of a task's baselines for a track, a slice and a leaderboard's rows."""

from collections.abc import Container, Sequence

from blindrun.core.schemas.leaderboards import LeaderboardRow, ReferenceMark
from blindrun_tasks.spec import BaselineSpec, TaskSpec, find_track
from blindrun_tasks.spec.baselines import PublishedFigure


def list_figures(spec: TaskSpec, baseline: BaselineSpec, track_name: str) -> list[PublishedFigure]:
    """Return the figures of `baseline` that were published for the track `track_name`."""
    return [
        figure
        for figure in baseline.published
        if (track := find_track(spec.tracks, figure.track)) and track.name == track_name
    ]


def list_reference_marks(
    spec: TaskSpec, track_name: str, slice_name: str, metrics: Container[str]
) -> list[ReferenceMark]:
    """Return the published values of `metrics` on the slice `slice_name`, or on the whole split if that is empty."""
    return [
        ReferenceMark(baseline.name, figure.metric, value, figure.source, figure.other_data)
        for baseline in spec.baselines
        for figure in list_figures(spec, baseline, track_name)
        if figure.metric in metrics
        and (value := figure.slices.get(slice_name) if slice_name else figure.value) is not None
    ]


def assign_marks(
    rows: Sequence[LeaderboardRow], marks: Sequence[ReferenceMark]
) -> tuple[list[list[ReferenceMark]], dict[str, list[ReferenceMark]]]:
    """Return the `marks` of each of `rows`, and by baseline those that belong to no row.

    A participant's team can have a baseline's name, and gets no mark.
    """
    by_baseline: dict[str, list[ReferenceMark]] = {}
    for mark in marks:
        by_baseline.setdefault(mark.baseline.lower(), []).append(mark)
    row_marks = [by_baseline.pop(row.team.lower(), []) if row.is_baseline else [] for row in rows]
    return row_marks, {other_marks[0].baseline: other_marks for other_marks in by_baseline.values()}
