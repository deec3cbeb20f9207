"""Schemas of tasks with their phases, tracks, splits and resource classes."""

from datetime import datetime

from pydantic import Field

from blindrun.core.schemas.base import ResponseSchema
from blindrun.core.schemas.endpoints import EndpointSummaryOut
from blindrun.core.schemas.registration import RegistrationQuestion
from blindrun_runners.transport.protocol import GpuProperties
from blindrun_tasks.spec import TaskLimits


class TaskSummaryOut(ResponseSchema):
    slug: str
    title: str
    published: bool
    archived: bool = False


class QuotaBalanceOut(ResponseSchema):
    track: str = Field(description="Empty if all tracks share one quota.")
    remaining_count: int
    daily_count: int | None = Field(description="The runs left today. Null without a daily quota.")
    next_run_at: datetime | None = Field(description="When the next day begins, if only the daily quota is used up.")


class SubmissionWindowOut(ResponseSchema):
    """A phase's deadline and quota for your team, including any extension or extra runs."""

    closes_at: datetime | None
    grace_ends_at: datetime | None
    admits_late: bool
    quota_left: int | None = Field(
        description="On the track that has most. Null for an organiser's trial team, which has no quota."
    )
    quotas: list[QuotaBalanceOut] = []


class PhaseOut(ResponseSchema):
    id: int
    name: str
    opens_at: datetime | None
    closes_at: datetime | None
    zone: str
    grace_minutes: int
    accepts: str
    quota: int
    daily_quota: int | None = Field(default=None, description="Runs on one calendar day in `zone`; null for no limit.")
    quota_per_track: bool = Field(default=False, description="Whether both quotas apply to each track separately.")
    final_runs: int = Field(description="On each track.")
    released: bool = Field(description="Whether it shows live scores.")
    published: bool = Field(default=False, description="Whether the results of its final runs are published.")
    yours: SubmissionWindowOut | None


class TrackOut(ResponseSchema):
    name: str
    title: str
    metrics: list[str]


class SplitOut(ResponseSchema):
    name: str
    inputs_downloadable: bool
    truth_downloadable: bool


class ResourceClassOut(ResponseSchema):
    name: str
    cpus: float
    memory_mb: int
    gpus: int
    gpu_types: list[GpuProperties] = Field(default=[], description="The distinct GPUs that its online workers report.")
    time_s: float
    served: bool = Field(description="Whether a worker for it is online.")


class TaskOut(TaskSummaryOut):
    kind: str
    page: str
    terms: str
    data_version: int = Field(default=1, description="The current version of the training data.")
    organiser: bool
    team: str | None
    tracks: list[TrackOut]
    splits: list[SplitOut]
    phases: list[PhaseOut]
    current_phase: int | None
    architecture: str
    max_image_bytes: int
    max_unpacked_image_bytes: int
    max_code_bytes: int = Field(default=0, description="0 on a site that accepts no code.")
    limits: TaskLimits
    resource_classes: list[ResourceClassOut]
    allowed_models: dict[str, str]
    endpoints: list[EndpointSummaryOut] = Field(default=[], description="The model endpoints that a run can call.")
    repository: str | None = Field(description="Where your team can `docker push`, if the site has a registry.")
    contact_email: str = ""
    accepts_questions: bool = False
    registration_questions: list[RegistrationQuestion] = []
    requires_member_names: bool = False
    anonymises_teams: bool = Field(default=False, description="Teams have aliases until a phase is published.")
    public_data: bool = Field(default=False, description="Data without hidden labels needs no team or token.")
    data_licence: str = Field(default="", description="An SPDX expression.")
    data_notice: str = Field(default="", description="The data's attribution and conditions, in Markdown.")


class AnnouncementOut(ResponseSchema):
    id: int = 0
    title: str
    body: str
    created_at: datetime


class TaskPushOut(TaskSummaryOut):
    url: str
    created: bool
    notices: list[str]
