"""Schemas of a team's image archives and their uploads."""

from datetime import datetime

from blindrun.core.schemas.base import ResponseSchema


class UploadStatusOut(ResponseSchema):
    ready: bool
    received: int
    size: int


class ImageOut(ResponseSchema):
    sha256: str
    size: int
    image_id: str
    has_default_command: bool
    created_at: datetime
