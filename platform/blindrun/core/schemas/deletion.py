"""Schemas of archiving, deletion, and the site's legal pages."""

from datetime import datetime

from pydantic import Field

from blindrun.core.schemas.base import RequestSchema, ResponseSchema, Text


class DeletionOut(ResponseSchema):
    subject: str
    confirmation: str = Field(description="The text that confirms this deletion.")
    consequences: list[str]
    blockers: list[str] = Field(description="The reasons why it cannot be deleted now.")
    deleted: bool = False


class DeletionIn(RequestSchema):
    confirmation: Text = ""


class ArchivalIn(RequestSchema):
    archived: bool = True


class ArchivalOut(ResponseSchema):
    archived: bool


class LegalPageIn(RequestSchema):
    body: Text = Field(description="Markdown.")


class LegalPageOut(ResponseSchema):
    name: str
    body: str = Field(description="Markdown. Empty until an admin sets it.")
    updated_at: datetime | None
