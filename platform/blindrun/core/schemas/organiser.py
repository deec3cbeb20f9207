"""Schemas of the operations under `tasks/{slug}/organise/`."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from blindrun.core.schemas.base import RequestSchema, ResponseSchema, Text
from blindrun.core.schemas.teams import TeamUsageOut
from blindrun_tasks.spec.bundle_layout import MAX_README_BYTES
from blindrun_tasks.spec.hosting import (
    MAX_PAGE_CHARACTERS,
    MAX_TERMS_CHARACTERS,
    DownloadSettings,
    PageTitle,
    PhaseName,
    PhaseSettings,
    TaskSettings,
)


class SettingsIn(TaskSettings, RequestSchema):
    """An omitted field keeps its value."""

    title: Text = ""
    page: Annotated[Text, Field(max_length=MAX_README_BYTES, description="The overview, in Markdown.")] = ""
    terms: Annotated[Text, Field(max_length=MAX_TERMS_CHARACTERS)] = ""
    limits: dict[Text, int | float] = Field({}, description="Some of the `limits` of task.yaml.")
    models: list[Text] = Field([], max_length=100, description="All the allowed models, as NAME or NAME@REVISION.")


class SettingsOut(ResponseSchema):
    published: bool
    settings: dict[str, Any] = Field(description="Every field that PATCH accepts.")
    organisers: list[str]


class FlagIn(RequestSchema):
    value: bool


class EmailIn(RequestSchema):
    email: Annotated[Text, Field(max_length=254)]


class ReasonIn(RequestSchema):
    reason: Annotated[Text, Field(max_length=2000, description="The team receives it by e-mail.")]


class MessageOut(ResponseSchema):
    message: str


class LabelChangeOut(ResponseSchema):
    item_id: str
    track: str
    old: str = Field(description="Empty if the item was not in the track.")
    new: str = Field(description="Empty if the item leaves the track.")


class TruthCorrectionOut(MessageOut):
    changes: list[LabelChangeOut] = Field(default=[], description="In a dry run, the first 50 changed labels.")


class AuditEntryOut(ResponseSchema):
    created_at: datetime
    actor: str
    action: str


class PageIn(RequestSchema):
    title: PageTitle
    body: Annotated[Text, Field(max_length=MAX_PAGE_CHARACTERS)]


class PageOut(ResponseSchema):
    id: int
    title: str
    body: str


class AnnouncementIn(RequestSchema):
    title: Text
    body: Annotated[Text, Field(max_length=20_000)]


class PostedAnnouncementOut(ResponseSchema):
    recipient_count: int


class PhaseIn(PhaseSettings, RequestSchema):
    """An omitted field keeps its value, or gets its default. A new phase needs `name` and `split`."""

    name: PhaseName = ""
    share_inputs: bool | None = Field(None, description="Whether teams can download the inputs of its split.")
    accept_exposure: bool = Field(False, description="Show scores on a split whose scores another phase hides.")


class PhaseDetailOut(ResponseSchema):
    id: int
    name: str
    published: bool
    settings: dict[str, Any] = Field(description="As in hosting.yaml, with the times in `time_zone`.")


class PublicationIn(RequestSchema):
    with_slices: bool = False


class DownloadsIn(DownloadSettings, RequestSchema):
    """An omitted field keeps its value."""

    accept_overlap: bool = Field(False, description="Share even if a hidden split has the same items.")
    confirmation: Annotated[Text, Field(max_length=200, description="The split's name, to share its truth.")] = ""


class RetirementIn(RequestSchema):
    confirmation: Annotated[Text, Field(max_length=200, description="The split's name.")]


class SplitDetailOut(ResponseSchema):
    name: str
    public_labels: bool
    retired: bool
    inputs_downloadable: bool
    truth_downloadable: bool
    notices: list[str] = []


class TeamRowOut(ResponseSchema):
    id: int
    name: str
    affiliation: str
    approved: bool
    is_baseline: bool
    is_trial: bool
    disqualification: str
    members: list[str]


class TeamPhaseOut(ResponseSchema):
    phase: str
    closes_at: datetime | None
    admits_late: bool
    quota_left: int


class TeamDetailOut(TeamRowOut):
    extra_storage_mb: int
    extra_worker_hours: int
    usage: TeamUsageOut
    phases: list[TeamPhaseOut]


class ExtraLimitsIn(RequestSchema):
    """An omitted field keeps its value."""

    extra_storage_mb: int = 0
    extra_worker_hours: int = 0


class ExtensionIn(RequestSchema):
    phase: Text | int = ""
    closes_at: Text | None = Field(None, description="As a phase's `closes_at`. Null restores the phase's deadline.")
    admits_late: bool = False


class GrantIn(RequestSchema):
    phase: Text | int = ""
    count: int
    track: Text = Field("", description="Where each track has its own quota. By default, each track.")


class NewRunOut(ResponseSchema):
    submission: int
    run: int | None


class HardItemOut(ResponseSchema):
    id: str
    label: str
    text: str
    error_count: int


class HardestItemsOut(ResponseSchema):
    system_count: int
    items: list[HardItemOut]


class ExportIn(RequestSchema):
    phase: Text | int = ""
    kind: Literal["predictions", "snapshot"]


class ExportJobOut(ResponseSchema):
    id: int
    kind: str
    status: str = Field(description="`pending`, `finished` or `failed`.")
    done_count: int
    total_count: int = Field(description="The archive's files. 0 until compression starts.")
    archive: str = Field(description="The archive's SHA-256, once it is finished.")
    failure: str


class SnapshotOut(ResponseSchema):
    id: int
    archive: str
    created_at: datetime


class ExportListOut(ResponseSchema):
    phase: int
    files: list[str]
    snapshots: list[SnapshotOut] = Field(description="The latest 1,000.")
