"""Schemas of a task's questions and replies."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from blindrun.core.schemas.base import RequestSchema, ResponseSchema, Text

MAX_TITLE_CHARACTERS = 150
MAX_BODY_CHARACTERS = 5000

type SubscriptionLevel = Literal["all", "own", "none"]


class ReplyIn(RequestSchema):
    body: Text = Field(description=f"Markdown, at most {MAX_BODY_CHARACTERS:,} characters.")


class QuestionIn(ReplyIn):
    title: Text
    private: bool = Field(default=False, description="The organisers cannot publish a private question.")


class PostChangesIn(RequestSchema):
    """Omitted fields keep their values. `title` and `closed` apply only to a question."""

    title: Text | None = None
    body: Text | None = None
    published: bool | None = None
    closed: bool | None = None


class PostOut(ResponseSchema):
    id: int
    author: str = Field(description="A role. Organisers get a participant's e-mail address and team instead.")
    by_organiser: bool
    body: str
    published: bool
    deletable: bool = Field(description="Whether you can delete it.")
    created_at: datetime
    edited_at: datetime | None


class QuestionSummaryOut(ResponseSchema):
    id: int
    title: str
    published: bool
    private: bool
    closed: bool
    reply_count: int
    awaits_reply: bool = Field(description="It is not closed, and the last post that you see is a participant's.")
    created_at: datetime


class QuestionOut(QuestionSummaryOut):
    url: str
    posts: list[PostOut] = Field(description="The question, then its replies.")


class SubscriptionIn(RequestSchema):
    level: SubscriptionLevel


class SubscriptionOut(ResponseSchema):
    level: str


class AuthorBlockIn(RequestSchema):
    email: Annotated[Text, Field(max_length=254)]
    blocked: bool = True


class BlockedAuthorsOut(ResponseSchema):
    emails: list[str]
