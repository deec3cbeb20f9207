"""Schemas of the versions of a task's training data."""

from datetime import datetime

from pydantic import Field

from blindrun.core.schemas.base import RequestSchema, ResponseSchema, Text


class DataVersionOut(ResponseSchema):
    number: int
    created_at: datetime
    note: str
    changes: list[str] = Field(description="How it differs from the previous version.")
    withdrawn_at: datetime | None
    withdrawal_reason: str


class DataReleaseOut(ResponseSchema):
    version: int = Field(description="The current version after this request.")
    released: bool = Field(description="False for a dry run.")
    changes: list[str]
    notices: list[str]


class DataWithdrawalIn(RequestSchema):
    reason: Text
