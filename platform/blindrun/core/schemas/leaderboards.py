"""Schemas of a leaderboard, as one viewer may see it."""

from dataclasses import dataclass

from pydantic import Field

from blindrun.core.schemas.base import ResponseSchema
from blindrun.core.schemas.results import Estimate


# A dataclass, because validating a thousand rows on the site would take longer than reading them.
@dataclass(slots=True)
class LeaderboardRow:
    """A final run with its rank and its disclosed scores."""

    rank: int | None
    team: str
    team_id: int
    is_baseline: bool
    late: bool
    tied_with_first: bool | None
    run: int
    submission: int
    name: str
    decimals: int
    metrics: dict[str, Estimate]
    runtime: str
    memory: str
    runtime_s: float | None
    peak_memory_bytes: int | None
    precomputed: bool = False  # scored from predictions in the task's bundle, without a sandboxed run
    edition: str = ""  # the label of the earlier edition that the system is from
    anonymous: bool = False  # `team` is an alias; in another team's row, `team_id` is negative and `submission` is 0
    # The version of the training data that the run had. It is set only if the rows of the leaderboard differ in it.
    data_version: int | None = None

    @property
    def tags(self) -> list[str]:
        tags = {"baseline": self.is_baseline, "precomputed": self.precomputed, "late": self.late}
        tags |= {f"{self.edition} edition": bool(self.edition), f"data v{self.data_version}": bool(self.data_version)}
        return [tag for tag, applies in tags.items() if applies]

    @property
    def tagged_name(self) -> str:
        return f"{self.team} ({', '.join(self.tags)})" if self.tags else self.team

    def get_estimate(self, metric: str) -> Estimate:
        """Return the estimate of `metric`, which is undefined if the row does not have that metric."""
        return self.metrics.get(metric) or Estimate()


@dataclass(slots=True)
class ReferenceMark:
    """A value that a publication reports for a baseline, on a leaderboard's track and slice. It has no rank."""

    baseline: str
    metric: str
    value: float
    source: str
    other_data: bool  # it was measured on another corpus than this task's


class LeaderboardPage(ResponseSchema):
    """A range of a leaderboard's rows and of its slice names. `row_count` counts the rows of all pages."""

    phase: str
    track: str
    disclosure: str = Field(description="word (not released, so no rows), rounded or full")
    level: str = Field(description="hidden, live, published or open")
    view: str
    slice: str
    slices: list[str]
    sort: str
    metric: str
    metrics: list[str]
    better: dict[str, str]
    rows: list[LeaderboardRow]
    row_count: int
    reference_marks: list[ReferenceMark] = []
    is_rescoring: bool = Field(default=False, description="Runs are being rescored, so rows can be missing.")

    def append_rows(self, next_page: LeaderboardPage) -> None:
        """Append the rows of `next_page` to this page and to its received JSON."""
        self.rows += next_page.rows
        self.get_received_json()["rows"] += next_page.get_received_json()["rows"]
        if next_page.is_rescoring:
            self.is_rescoring = self.get_received_json()["is_rescoring"] = True
