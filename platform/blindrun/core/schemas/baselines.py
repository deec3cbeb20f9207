"""Schemas of a task's baselines: their progress, and their public results."""

from pydantic import BaseModel, Field

from blindrun.core.schemas.base import ResponseSchema
from blindrun.core.schemas.leaderboards import LeaderboardRow
from blindrun.core.schemas.results import Estimate


class BaselineOut(ResponseSchema):
    name: str
    system: str
    options: dict[str, str]
    status: str = Field(description="`not run`, `preparing`, `failed` (before any run), or its latest run's status.")
    active: bool
    detail: str
    run: int | None
    precomputed: bool = Field(default=False, description="Its row is from the bundle's predictions, until it has run.")
    precomputed_problem: str = Field(default="", description="Why the bundle's predictions have no score.")


class BaselineListOut(ResponseSchema):
    phase: int
    baselines: list[BaselineOut]


class CitationOut(BaseModel):
    text: str
    url: str | None


class ComparedValueOut(BaseModel):
    """A published value beside this site's, on `slice` or, if that is empty, on the whole split."""

    slice: str
    published: float
    ours: Estimate


class PublishedFigureOut(BaseModel):
    metric: str
    source: str
    protocol: str = Field(description="How the publication's protocol differs from this task's.")
    other_data: bool = Field(description="It was measured on another corpus than this task's.")
    values: list[ComparedValueOut]


class ManifestOut(BaseModel):
    """How precomputed predictions were made. The times and the digests are null below the disclosure level `open`."""

    command: str
    seed: int
    defaults: dict[str, str]
    models: dict[str, str]
    commit: str
    hardware: str
    cpu_s: float | None = None
    wall_s: float | None = None
    input_digest: str | None = None
    resources: dict[str, str] | None = None


class BaselineResultOut(ResponseSchema):
    """A baseline of the task's bundle, with its leaderboard row on one track of one phase."""

    name: str
    system: str
    options: dict[str, str]
    description: str
    citation: CitationOut | None
    command: str = Field(description="The command that trains and predicts in one container.")
    published: list[PublishedFigureOut]
    row: LeaderboardRow | None = Field(default=None, description="Null if it has no score that you may see.")
    outdated: bool = Field(default=False, description="`row` is from a run with other options than `options`.")
    run_commands: list[str] = Field(default=[], description="The command of each stage of the sandboxed run.")
    run_models: dict[str, str] = Field(default={}, description="The commit of each model that the run mounted.")
    manifest: ManifestOut | None = None


class BaselineResultListOut(ResponseSchema):
    phase: int | None
    track: str
    level: str = Field(description="hidden, live, published or open")
    metric: str
    baselines: list[BaselineResultOut]
