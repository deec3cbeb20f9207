"""The schema of an API error response."""

from pydantic import BaseModel, Field


class ErrorOut(BaseModel):
    detail: str = Field(description="A message for people. Its wording can change in any release.")
    # Not an ErrorCode: a newer site can send other codes, and a 0.1.0 site sends none.
    code: str = Field(default="", description="A stable identifier for programs.")
