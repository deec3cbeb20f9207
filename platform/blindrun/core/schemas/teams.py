"""Schemas of teams with their invitations, approval and resource usage."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from blindrun.core.schemas.base import RequestSchema, ResponseSchema, Text
from blindrun.core.schemas.registration import ContactIn, RegistrationDetailsOut

MAX_LISTED_TEAMS = 200


class TeamProfileIn(RequestSchema):
    name: Text = ""
    affiliation: Text = ""
    description: Annotated[Text, Field(max_length=5000)] = ""
    paper_url: Text = ""
    answers: dict[Text, Text] = Field(default={}, description="By the key of the task's registration question.")
    contact: ContactIn = ContactIn()


class ConsentIn(RequestSchema):
    accepts_terms: bool = False


class MembershipIn(ConsentIn):
    contact: ContactIn = ContactIn()


class NewTeamIn(TeamProfileIn, ConsentIn):
    name: Text


class InvitationIn(RequestSchema):
    email: Annotated[Text, Field(max_length=254)]


class InvitationOut(ResponseSchema):
    id: int
    email: str
    expires_at: datetime


class InvitationLinkOut(ResponseSchema):
    url: str


class InvitationPreviewOut(ResponseSchema):
    task: str
    team: str
    terms: str
    requires_member_names: bool = False


class TeamOut(RegistrationDetailsOut):
    task: str
    name: str
    affiliation: str
    description: str
    paper_url: str
    approved: bool
    is_trial: bool
    disqualification: str
    terms_accepted: bool
    members: list[str]
    invitations: list[InvitationOut]


class ApprovalIn(RequestSchema):
    team: Text = Field(description="The team's name, in any letter case.")


class RegistrationOut(RegistrationDetailsOut):
    name: str
    affiliation: str
    approved: bool
    members: list[str]
    created_at: datetime


class WaitingTeamsOut(ResponseSchema):
    count: int
    teams: list[RegistrationOut] = Field(description=f"The {MAX_LISTED_TEAMS} teams that have waited longest.")


class TeamUsageOut(ResponseSchema):
    storage_bytes: int
    storage_limit_bytes: int
    storage_by_kind: dict[str, int]
    worker_time_s: float = Field(description="The time of smoke runs and training stages in the last 24 hours.")
    worker_time_limit_s: float
