"""Schemas of runs and their scores. They hold only the values that `access.visibility` discloses to one viewer.

A client ignores the fields that a newer site adds. Fields that a 0.1.0 site does not send have defaults.
"""

from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel, Field, SkipValidation

from blindrun.core.schemas.base import ResponseSchema
from blindrun_tasks.data.score_json import ChartJson


# A dataclass, because a leaderboard creates thousands of these from values that need no validation.
@dataclass(slots=True)
class Estimate:
    """A value with its 95% confidence interval. Null means undefined or not disclosed."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


class ConfusionMatrix(BaseModel):
    """Item counts, with a row for each true label and a column for each predicted label."""

    labels: list[str]
    counts: list[list[int]]


class TrackResult(BaseModel):
    """A run's scores on one track."""

    track: str
    level: str = ""
    decimals: int
    metrics: dict[str, Estimate]
    slices: dict[str, dict[str, Estimate]]
    confusion: ConfusionMatrix | None = None
    chart: SkipValidation[ChartJson | None] = None  # not validated, so that a newer site can add types
    slice_items: dict[str, int] = {}
    slice_decimals: dict[str, int] = {}
    left_out: dict[str, list[str]] = {}
    details_omitted: bool = Field(
        default=False, description="Request the run with `track` to get its slices, confusion and chart."
    )


@dataclass(slots=True)
class ResourceUsage:
    """A run's runtime, peak memory and use of a model endpoint, formatted and as numbers."""

    runtime: str = ""
    memory: str = ""
    runtime_s: float | None = None
    peak_memory_bytes: int | None = None
    tokens: str = ""
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class AttemptDetail(BaseModel):
    """One worker's attempt to execute a run."""

    number: int
    worker: str
    cause: str
    detail: str
    log: str


class RunDetail(BaseModel):
    """A run with its status, results and logs."""

    id: int
    hidden: bool
    kind: str
    status: str
    active: bool
    disclosure: str
    level: str = ""
    phase: str
    precomputed: bool = False
    data_version: int | None = Field(default=None, description="The version of the training data that it had.")
    queue_position: int | None = None
    awaits_approval: bool = False
    notice: str = ""
    results: list[TrackResult] = []
    usage: ResourceUsage | None = None
    detail: str = ""
    exit_code: int | None = None
    log: str | None = None
    has_output: bool = False  # whether the viewer can download it
    evaluator_log: str | None = None
    attempts: list[AttemptDetail] = []
    logs_truncated: bool = Field(default=False, description="`runs/{id}/log` has the complete logs.")


class RankingScore(BaseModel):
    """A run's disclosed value of the ranking metric of one track. Null means undefined."""

    track: str
    metric: str
    value: float | None
    decimals: int


class RunRow(BaseModel):
    """A run in a list."""

    id: int
    submission: int
    name: str
    team: str
    phase: str
    hidden: bool
    kind: str
    status: str
    notice: str
    awaits_approval: bool = False
    entered_at: datetime
    chosen_as_final: bool
    final_tracks: list[str] = Field([], description="The tracks of that choice, unless it covers every track.")
    late: bool
    disqualified: bool
    scores: list[RankingScore] = Field(
        default=[], description="Those of a finished hidden run that the caller may see."
    )


class RunList(ResponseSchema):
    """A page of runs, newest first. `next_before` is the `before` parameter of the next page."""

    runs: list[RunRow]
    next_before: int | None = None
