"""Schemas of a user's account and API tokens."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from blindrun.core.schemas.base import RequestSchema, ResponseSchema, Text


class AccountOut(ResponseSchema):
    email: str
    may_create_tasks: bool
    mail_when_runs_end: bool
    teams: dict[str, str] = Field(description="Your team's name, by task.")


class PreferencesIn(RequestSchema):
    mail_when_runs_end: bool


class TokenIn(RequestSchema):
    name: Annotated[Text, Field(min_length=1, max_length=60)]


class TokenOut(ResponseSchema):
    id: int
    name: str
    created_at: datetime
    last_used_at: datetime | None


class TokenSecretOut(ResponseSchema):
    token: str
