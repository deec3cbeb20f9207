"""Schemas of running archived submissions."""

from pydantic import Field

from blindrun.core.schemas.base import RequestSchema, ResponseSchema, Text


class ArchivedRunsIn(RequestSchema):
    phase: int | Text = Field("", description="The phase to run them in. By default, the task's current phase.")
    source_task: Text = Field("", description="This task or an earlier edition. By default the previous one, if any.")
    source_phase: int | Text = Field("", description="A phase of `source_task`. By default, its current phase.")
    only_finals: bool = True
    label: Text = Field("", description="The earlier edition's name on the leaderboard. By default, its short name.")


class ArchivedRunsOut(ResponseSchema):
    queued_count: int
    notices: list[str] = Field(description="The teams whose final run was replaced by an image, or cannot be run.")
