"""Schemas of submissions and their admission."""

from datetime import datetime

from pydantic import Field

from blindrun.core.schemas.base import RequestSchema, ResponseSchema, Text
from blindrun.core.schemas.code import SubmittedCodeOut
from blindrun.core.schemas.results import RunDetail
from blindrun.core.schemas.submission_details import SubmissionDetailsIn, SubmissionDetailsOut


class ImageSubmissionIn(SubmissionDetailsIn):
    sha256: Text = Field("", description="The digest of the archive that `docker save` wrote.")
    size: int = 0
    reference: Text = Field("", description="An image in a registry, instead of `sha256` and `size`.")
    code: Text = Field("", description="The digest of an uploaded code archive, instead of an image.")
    runtime: Text = Field("", description="The runtime of `code`. By default, `python`.")
    resources: Text = Field("", description="A resource class that the task offers.")
    models: list[Text] = Field(
        [], max_length=100, description="Hub models that the task allows, and your own `team/NAME`."
    )
    endpoint: Text = Field("", description="A model endpoint that the task offers.")
    parent: int | None = Field(None, gt=0, lt=2**63, description="The submission whose output is `$inputRun`.")
    training: bool = Field(False, description="A training stage reads only the training data, and is not scored.")
    command: Text = ""
    name: Text = ""
    track: Text = Field("", description="The only track to score. Rows without a track belong to it.")
    phase: int | Text = Field("", description="An id or a name. By default, the task's current phase.")
    idempotency_key: Text = Field("", description="A request with a key that your team has used changes nothing.")


class FinalSelectionIn(RequestSchema):
    final: bool
    tracks: list[Text] = Field(
        [], max_length=1000, description="The tracks to select or deselect it on. By default, all of its tracks."
    )


class SubmissionOut(SubmissionDetailsOut):
    id: int
    url: str
    task: str
    team: str
    phase: str
    name: str
    kind: str
    track: str = Field("", description="The only track that is scored, or empty.")
    sha256: str
    code: SubmittedCodeOut | None = Field(None, description="What the image is built from, if it is code.")
    command: str
    resources: str
    models: dict[str, str]
    endpoint: str = ""
    parent: int | None
    entered_at: datetime
    late: bool
    status: str = Field(description="The status of its latest run in its own phase.")
    active: bool
    upload_due_at: datetime | None
    chosen_as_final: bool
    final_tracks: list[str] = Field([], description="The tracks on which it is chosen as final.")
    disqualification: str
    runs: list[RunDetail]


class AdmissionOut(ResponseSchema):
    phase: int
    admitted: bool
    reason: str
    late: bool
    second_tries: list[str] = Field(
        description="Archives whose smoke run failed, and whose resubmission would keep the submission time."
    )
    submission: int | None = Field(description="The submission that was already created with this idempotency key.")
