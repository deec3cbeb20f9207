"""Schemas of a submission's description, paper link, source URL and commit."""

from pydantic import Field

from blindrun.core.schemas.base import RequestSchema, ResponseSchema, Text

MAX_DESCRIPTION_CHARACTERS = 5000


class SubmissionDetailsIn(RequestSchema):
    description: Text = Field("", description="What the system does. It is public once the run is on a leaderboard.")
    paper_url: Text = Field("", description="An http or https URL.")
    source_url: Text = Field("", description="An http or https URL.")
    commit: Text = Field("", description="The commit's hash, in 7 to 64 hexadecimal digits.")


class SubmissionDetailsOut(ResponseSchema):
    description: str = ""
    paper_url: str = ""
    source_url: str = ""
    commit: str = ""
