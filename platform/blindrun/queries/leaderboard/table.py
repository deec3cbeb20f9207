"""The `Leaderboard` class. It holds the order of all rows, and loads names and metrics only for requested rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from django.db.models import QuerySet, TextField
from django.db.models.fields.json import KeyTransform
from django.db.models.functions import Cast
from pydantic_core import from_json

from blindrun.access.visibility import Disclosure, NameFilter, ScoreFilter, describe_usage, get_non_final_disclosure
from blindrun.core.schemas.leaderboards import LeaderboardPage, LeaderboardRow, ReferenceMark
from blindrun.core.schemas.results import Estimate, ResourceUsage
from blindrun.models import LeaderboardEntry, Phase, ScoreDetail, Track
from blindrun.queries.leaderboard.ranking import RankedScore, get_direction
from blindrun.queries.published_figures import list_reference_marks

MAX_ROWS_READ_BY_ID = 200
_HIDDEN_USAGE = ResourceUsage()
_ROW_FIELDS = ("score", "team__name", "team__is_baseline", "submission", "submission__name", "run", "item_count")
_USAGE_FIELDS = ("runtime_s", "peak_memory_bytes")


class SliceEstimates(NamedTuple):
    """A row's disclosed metrics on the requested slice."""

    metrics: dict[str, Estimate]
    decimals: int


@dataclass
class Leaderboard:
    """The ranking of `track` in `phase` at one disclosure level."""

    phase: Phase
    track: Track
    disclosure: Disclosure
    view: str
    metric: str  # the metric that determines the ranks
    metrics: list[str]
    is_organiser_view: bool
    name_filter: NameFilter
    slice: str = ""
    sort: str = ""
    slices: list[str] = field(default_factory=list)
    ranked_scores: list[RankedScore] = field(default_factory=list)
    has_ties: bool = False
    awaits_ties: bool = False  # the tie set of these scores is not computed yet
    is_rescoring: bool = False  # teams are missing until their runs have new scores

    @property
    def is_official(self) -> bool:
        """Whether this ranks by the track's ranking metric on the whole split."""
        return not self.slice and self.metric == self.track.metrics[0]

    @property
    def ranked_count(self) -> int:
        return sum(score.rank is not None for score in self.ranked_scores)

    @property
    def has_clear_winner(self) -> bool:
        """Whether several rows have a rank, and none of the others is tied with the first."""
        return self.has_ties and self.ranked_count > 1 and sum(bool(score.tied) for score in self.ranked_scores) == 1

    @cached_property
    def score_filter(self) -> ScoreFilter:
        return ScoreFilter(self.phase, self.track, self.disclosure)

    @cached_property
    def non_final_filter(self) -> ScoreFilter:
        """The filter for late runs and a team's other runs, which publication does not cover."""
        return ScoreFilter(self.phase, self.track, get_non_final_disclosure(self.phase, self.disclosure))

    def get_filter(self, *, late: bool) -> ScoreFilter:
        return self.non_final_filter if late else self.score_filter

    @property
    def leaderboard_entries(self) -> QuerySet[LeaderboardEntry]:
        entries = LeaderboardEntry.objects.filter(phase=self.phase, track=self.track)
        return entries.filter(late=False) if self.non_final_filter.disclosure is Disclosure.HIDDEN else entries

    @cached_property
    def data_versions(self) -> dict[int, int | None]:
        """The version of each score's training data, by the score's ID. It is empty if all have the same."""
        if self.phase.task.data_version == 1 or not self.ranked_scores:
            return {}
        versions = dict(self.leaderboard_entries.values_list("score", "run__data_version"))
        return versions if len(set(versions.values())) > 1 else {}

    @property
    def reference_marks(self) -> list[ReferenceMark]:
        """The published figures for this track and slice, on the metrics that are shown."""
        metrics = [] if self.disclosure is Disclosure.HIDDEN else self.metrics
        return list_reference_marks(self.phase.task.spec, self.track.name, self.slice, metrics)

    def get_direction(self, metric: str) -> str:
        return get_direction(self.phase.task.spec, metric)

    def load_rows(self, ranked_scores: Sequence[RankedScore] | None = None) -> list[LeaderboardRow]:
        """Load and return the rows of `ranked_scores`, by default all."""
        ranked_scores = self.ranked_scores if ranked_scores is None else ranked_scores
        if not ranked_scores:
            return []
        entries = self.leaderboard_entries
        if len(ranked_scores) <= MAX_ROWS_READ_BY_ID:
            entries = LeaderboardEntry.objects.filter(pk__in=[ranked_score.score_id for ranked_score in ranked_scores])
        values = entries.values_list(
            *_ROW_FIELDS, *_USAGE_FIELDS, "submission__precomputed", cast_to_text("score__metrics")
        )
        records = {record[0]: record for record in values}
        slice_estimates = self.load_slice_estimates(entries, ranked_scores) if self.slice else {}
        # An entry can be deleted between the ranking query and this one.
        return [
            self.name_filter.filter_row(self._build_row(ranked_score, records[ranked_score.score_id], slice_estimates))
            for ranked_score in ranked_scores
            if ranked_score.score_id in records
        ]

    def load_slice_estimates(
        self, entries: QuerySet[LeaderboardEntry], ranked_scores: Sequence[RankedScore]
    ) -> dict[int, SliceEstimates]:
        """Return the disclosed metrics on `slice` of each of `ranked_scores` in `entries` that has any, by score ID."""
        fields = [select_detail_text("data", key, self.slice) for key in ("slices", "sizes")]
        estimates, is_late = {}, {score.score_id: score.late for score in ranked_scores}
        for score_id, metrics_text, size_text in select_details(entries).values_list("pk", *fields):
            if metrics_text and score_id in is_late:
                score_filter, size = self.get_filter(late=is_late[score_id]), from_json(size_text)
                slices = {self.slice: from_json(metrics_text)}
                if visible := score_filter.filter_slices({"slices": slices, "sizes": {self.slice: size}}):
                    estimates[score_id] = SliceEstimates(visible[self.slice], score_filter.get_decimals(size["items"]))
        return estimates

    def get_page(self, ranked_scores: Sequence[RankedScore], slices: Sequence[str]) -> LeaderboardPage:
        """Return the API schema with the rows of `ranked_scores` and the slice names `slices`."""
        return LeaderboardPage(
            phase=self.phase.name,
            track=self.track.name,
            disclosure=self.disclosure.precision,
            level=self.disclosure.level,
            view=self.view,
            slice=self.slice,
            slices=list(slices),
            sort=self.sort,
            metric=self.metric,
            metrics=self.metrics,
            better={metric: self.get_direction(metric) for metric in self.metrics},
            rows=self.load_rows(ranked_scores),
            row_count=len(self.ranked_scores),
            reference_marks=self.reference_marks,
            is_rescoring=self.is_rescoring,
        )

    def _build_row(
        self, ranked_score: RankedScore, record: tuple[Any, ...], slice_estimates: dict[int, SliceEstimates]
    ) -> LeaderboardRow:
        score_id, team, is_baseline, submission, name, run, item_count, *other_fields = record
        runtime_s, memory_bytes, precomputed_id, metrics_json = other_fields
        if self.slice:
            estimates, decimals = slice_estimates.get(score_id, ({}, 0))
            metrics = {metric: estimates[metric] for metric in self.metrics if metric in estimates}
        else:
            score_filter = self.get_filter(late=ranked_score.late)
            metrics, decimals = (
                score_filter.filter_metrics(from_json(metrics_json), item_count),
                score_filter.get_decimals(item_count),
            )
        usage = describe_usage(runtime_s, memory_bytes) if self.disclosure is Disclosure.OPEN else _HIDDEN_USAGE
        return LeaderboardRow(
            rank=ranked_score.rank,
            team=team,
            team_id=ranked_score.team_id,
            is_baseline=is_baseline,
            late=ranked_score.late,
            edition=ranked_score.edition,
            tied_with_first=ranked_score.tied,
            run=run,
            submission=submission,
            name=name,
            decimals=decimals,
            metrics=metrics,
            runtime=usage.runtime,
            memory=usage.memory,
            runtime_s=usage.runtime_s,
            peak_memory_bytes=usage.peak_memory_bytes,
            precomputed=precomputed_id is not None,
            data_version=self.data_versions.get(score_id),
        )


def select_details(entries: QuerySet[LeaderboardEntry]) -> QuerySet[ScoreDetail]:
    """Return the details of `entries`. Following their relations instead would join the large table of scores."""
    return ScoreDetail.objects.filter(pk__in=entries.values("pk"))


def select_detail_text(column: str, key: str, slice_name: str) -> Cast:
    """Return the JSON text of `column[key][slice_name]` in a `ScoreDetail`."""
    return Cast(KeyTransform(slice_name, KeyTransform(key, column)), TextField())


def cast_to_text(json_field: str) -> Cast:
    """Return `json_field` cast to text, for `from_json`, which is several times as fast as Django's decoder."""
    return Cast(json_field, TextField())
