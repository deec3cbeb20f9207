"""Schemas of a results version: a phase's public results under a permanent URL."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from blindrun.core.schemas.base import RequestSchema, ResponseSchema, Text
from blindrun.core.schemas.results import Estimate

type VersionStatus = Literal["pending", "failed", "current", "outdated", "superseded", "withdrawn"]

RESULTS_JSON, RESULTS_CSV, CITATION_BIB, ARCHIVE_ZIP = "results.json", "results.csv", "citation.bib", "archive.zip"


class ResultsVersionIn(RequestSchema):
    authors: list[Text] = Field(description="Each as “Family, Given”, or an organisation's name.")
    licence: Text = Field("CC-BY-4.0", description="CC-BY-4.0, CC-BY-SA-4.0, CC-BY-NC-4.0 or CC0-1.0.")
    doi: Text = Field("", description="A DOI that you have reserved for the archive.")
    phase: int | Text = Field("", description="An id or a name. By default, the task's current phase.")


class ResultsVersionOut(ResponseSchema):
    key: str
    url: str
    task: str
    phase: str
    number: int
    title: str
    authors: list[str]
    licence: str
    doi: str
    created_at: datetime
    status: VersionStatus = Field(description="outdated: the leaderboard has changed, and there is no later version.")
    superseded_by: str | None = Field(description="The URL of the latest version.")
    withdrawn_at: datetime | None
    failure: str
    files: dict[str, str] = Field(description="The SHA-256 of each file, by name. Empty unless they can be downloaded.")


class PairedTest(BaseModel):
    """The paired test of a run's ranking metric against first place's, as far as the publication shows it."""

    difference: Estimate
    p_value: float | None
    p_value_at_most: float | None
    distinguishable: bool | None


class FinalRun(BaseModel):
    """A row of results.json."""

    rank: int | None
    team: str
    affiliation: str
    edition: str
    is_baseline: bool
    precomputed: bool
    name: str
    run: int
    tied_with_first: bool | None
    description: str
    paper_url: str
    source_url: str
    commit: str
    image_sha256: str
    predictions_sha256: str  # empty below the open level: a run controls its output, and so the digest
    metrics: dict[str, Estimate]
    against_first: PairedTest | None


class TrackResults(BaseModel):
    name: str
    title: str
    metrics: list[str]  # the ranking metric first
    better: dict[str, str]
    rows: list[FinalRun]


class ResultsDocument(BaseModel):
    """The content of results.json. Stored versions are read with this schema, so a new field needs a default."""

    format: int = 1
    url: str
    title: str
    version: int
    created_at: datetime
    authors: list[str]
    licence: str
    doi: str
    task: str
    phase: str
    split: str
    level: str
    blindrun: str
    tracks: list[TrackResults]
