"""Schemas of the models that a team uploads."""

from datetime import datetime

from pydantic import Field

from blindrun.core.schemas.base import RequestSchema, ResponseSchema, Text


class TeamModelIn(RequestSchema):
    name: Text = Field(description="With or without the prefix `team/`.")
    sha256: Text = Field(description="The digest of a zip, tar or tar.gz archive of the model's directory.")
    size: int = Field(description="The archive's size in bytes.")


class TeamModelOut(ResponseSchema):
    name: str = Field(description="Its name in a submission's `models` and in `from_pretrained`.")
    status: str = Field(description="`uploading`, `ready` or `rejected`.")
    rejection: str
    sha256: str = Field(description="The digest of the uploaded archive.")
    revision: str = Field(
        pattern="^([0-9a-f]{64})?$", description="The digest of the stored tar file, once the model is ready."
    )
    size: int = Field(description="The bytes of the stored tar file, or until then of the upload.")
    file_count: int
    created_at: datetime
