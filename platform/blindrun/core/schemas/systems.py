"""Schemas of a system: a submission with its earlier stages, and the files that are needed to run it elsewhere."""

from datetime import datetime
from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from blindrun.core.schemas.base import RequestSchema, Text
from blindrun.core.schemas.submission_details import SubmissionDetailsOut
from blindrun_tasks.spec import TaskLimits

# The client writes files under these names, so none may be a path or "system.json".
FileName = Annotated[str, Field(pattern=r"^[a-z0-9][-a-z0-9_.]{0,100}\.(tar|zip)$")]


class SystemPublicationIn(RequestSchema):
    licence: Text = Field(description="An SPDX identifier or expression, such as Apache-2.0 or LicenseRef-Own.")


class SystemFile(BaseModel):
    size: int
    sha256: str = Field(
        pattern="^([0-9a-f]{64})?$", description="Empty for an image that the site assembles from its layers."
    )


class Stage(BaseModel):
    """One container of a system. It reads the output of the stage before it from $inputRun."""

    submission: int
    is_training: bool
    image: FileName
    code: FileName | None = Field(description="The source files, if the image was built from code.")
    command: str
    models: dict[str, str] = Field(description="The commit of each model from the hub, by name.")
    uploaded_models: dict[str, FileName]
    endpoint: str = Field("", description="The name of the model endpoint that it called, if any.")
    gpus: int
    limits: TaskLimits
    output: FileName | None = Field(description="A training stage's stored output, if it may be shared.")


class SystemSummaryOut(SubmissionDetailsOut):
    submission: int
    task: str
    team: str
    name: str
    url: str | None = Field(description="The permanent link, or null if the system is not published.")
    licence: str
    published_at: datetime | None


class SystemOut(SystemSummaryOut):
    """The content of a downloaded system's system.json."""

    input_fields: list[str] | None = Field(
        description="The fields of items.jsonl besides id and text, or null if the task's input is not that file alone."
    )
    stages: list[Stage] = Field(min_length=1, description="In the order in which they run.")
    files: dict[FileName, SystemFile]

    @model_validator(mode="after")
    def check_file_names(self) -> Self:
        for stage in self.stages:
            if unknown := {stage.image, stage.code, stage.output, *stage.uploaded_models.values()} - {
                None,
                *self.files,
            }:
                raise ValueError(f"a stage refers to {unknown.pop()}, which is not among `files`")
        return self
