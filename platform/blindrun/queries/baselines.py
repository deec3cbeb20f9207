"""The baselines of a task with their results at the viewer's disclosure level, in a constant number of queries."""

from collections.abc import Sequence

from blindrun.access.permissions import RequestUser
from blindrun.access.visibility import Disclosure
from blindrun.core.schemas.baselines import (
    BaselineResultListOut,
    BaselineResultOut,
    CitationOut,
    ComparedValueOut,
    ManifestOut,
    PublishedFigureOut,
)
from blindrun.core.schemas.results import Estimate
from blindrun.models import Phase, Submission, Task, Track
from blindrun.queries.leaderboard import Leaderboard, load_leaderboard
from blindrun.queries.published_figures import list_figures
from blindrun_tasks.spec import BaselineSpec
from blindrun_tasks.spec.baselines import PublishedFigure

# Below the open level, no page shows a runtime or a value that is derived from the hidden inputs.
_OPEN_MANIFEST_FIELDS = ("cpu_s", "wall_s", "input_digest", "resources")


def load_baseline_results(
    user: RequestUser, task: Task, baselines: Sequence[BaselineSpec], phase: Phase | None, track: Track
) -> BaselineResultListOut:
    """Return the `baselines` of `task`, with their rows on the leaderboard of `track` in `phase` as `user` sees it.

    The caller checks that `user` can view `task`.
    """
    results = {baseline.name.lower(): _describe_baseline(task, baseline, track) for baseline in baselines}
    disclosure = Disclosure.HIDDEN
    if phase:
        leaderboard = load_leaderboard(user, phase, track)
        disclosure = leaderboard.disclosure
        _add_rows(leaderboard, results)
        scored_results = {result.row.run: result for result in results.values() if result.row}
        _add_provenance(scored_results, disclosure)
        _add_estimates(leaderboard, scored_results)
    return BaselineResultListOut(
        phase=phase.pk if phase else None,
        track=track.name,
        level=disclosure.level,
        metric=track.metrics[0],
        baselines=list(results.values()),
    )


def _describe_baseline(task: Task, baseline: BaselineSpec, track: Track) -> BaselineResultOut:
    citation = baseline.citation
    return BaselineResultOut(
        name=baseline.name,
        system=baseline.system,
        options=baseline.options,
        description=baseline.description,
        citation=CitationOut(text=citation.text, url=citation.url) if citation else None,
        command=baseline.build_command(task.spec.positives),
        published=list(map(_describe_figure, list_figures(task.spec, baseline, track.name))),
    )


def _describe_figure(figure: PublishedFigure) -> PublishedFigureOut:
    values = {"": figure.value} | dict(sorted(figure.slices.items()))
    return PublishedFigureOut(
        metric=figure.metric,
        source=figure.source,
        protocol=figure.protocol,
        other_data=figure.other_data,
        values=[
            ComparedValueOut(slice=name, published=value, ours=Estimate())
            for name, value in values.items()
            if value is not None
        ],
    )


def _add_rows(leaderboard: Leaderboard, results: dict[str, BaselineResultOut]) -> None:
    """Set the `row` of each of `results`, which are keyed by their names in lower case."""
    teams = leaderboard.phase.task.teams.filter(is_baseline=True).values_list("id", "name")
    team_ids = {team_id for team_id, name in teams if name.lower() in results}
    for row in leaderboard.load_rows([score for score in leaderboard.ranked_scores if score.team_id in team_ids]):
        results[row.team.lower()].row = row


def _add_provenance(results: dict[int, BaselineResultOut], disclosure: Disclosure) -> None:
    """Set the manifest or the commands of each of `results`, which are keyed by the IDs of their runs."""
    by_submission = {result.row.submission: result for result in results.values() if result.row}
    for submission in Submission.objects.filter(pk__in=by_submission).select_related("parent", "precomputed"):
        result = by_submission[submission.pk]
        result.outdated = submission.baseline_command != result.command
        if submission.precomputed:
            withheld = () if disclosure is Disclosure.OPEN else _OPEN_MANIFEST_FIELDS
            fields = {key: value for key, value in submission.precomputed.manifest.items() if key not in withheld}
            result.manifest = ManifestOut.model_validate(fields)
        elif submission.baseline_command:  # the command of an organiser's own image is private
            result.run_commands = [stage.command for stage in (submission.parent, submission) if stage]
            result.run_models = submission.mounted_models


def _add_estimates(leaderboard: Leaderboard, results: dict[int, BaselineResultOut]) -> None:
    """Set the disclosed estimate beside each published value of `results`, keyed by the IDs of their runs."""
    run_ids = [
        run_id
        for run_id, result in results.items()
        if leaderboard.score_filter.shows_slices
        and any(value.slice for figure in result.published for value in figure.values)
    ]
    details = dict(leaderboard.leaderboard_entries.filter(run__in=run_ids).values_list("run", "score__detail__data"))
    for run_id, result in results.items():
        estimates = leaderboard.score_filter.filter_slices(details[run_id]) if run_id in details else {}
        estimates[""] = result.row.metrics if result.row else {}
        for figure in result.published:
            for value in figure.values:
                value.ours = estimates.get(value.slice, {}).get(figure.metric) or Estimate()
