"""Schemas of a task's registration questions, and of its teams' answers and contact details."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from blindrun.core.schemas.base import RequestSchema, ResponseSchema, Text

MAX_QUESTIONS = 20
MAX_CHOICES = 250
MAX_LABEL_CHARACTERS = 300
MAX_ANSWER_CHARACTERS = 2000
MAX_CONTACT_CHARACTERS = 200
KEY_PATTERN = r"^[a-z][a-z0-9_-]{0,39}$"
CHECKBOX_ANSWERS = ("yes", "no")

Label = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_LABEL_CHARACTERS, pattern=r"^[^\x00-\x1f]*$"),
]
ContactText = Annotated[Text, Field(max_length=MAX_CONTACT_CHARACTERS)]


class RegistrationQuestion(BaseModel):
    """A question that each team answers when it registers."""

    model_config = ConfigDict(extra="forbid")

    key: str = Field(pattern=KEY_PATTERN, description="Identifies the question's answers, also in the export.")
    label: Label
    type: Literal["text", "choice", "checkbox"] = "text"
    choices: list[Label] = Field(default=[], max_length=MAX_CHOICES)
    required: bool = Field(default=False, description="A required checkbox must be answered with yes.")

    @model_validator(mode="after")
    def _check_choices(self) -> Self:
        if len({choice.casefold() for choice in self.choices}) < len(self.choices):
            raise ValueError("`choices` has a duplicate")
        if len(self.choices) < 2 if self.type == "choice" else self.choices:
            expected = "at least 2" if self.type == "choice" else "no"
            raise ValueError(f"a question of type {self.type} has {expected} `choices`; got {len(self.choices)}")
        return self

    @property
    def allowed_answers(self) -> list[str]:
        """The valid answers, or an empty list if any text is valid."""
        return list(CHECKBOX_ANSWERS) if self.type == "checkbox" else self.choices


class ContactIn(RequestSchema):
    """Your contact details in one task. Only your team and the organisers see them."""

    full_name: ContactText = ""
    institution: ContactText = ""
    other_contact: ContactText = Field(default="", description="Such as a telephone number or a chat name.")


class ContactOut(ResponseSchema):
    email: str
    full_name: str
    institution: str
    other_contact: str


class AnswerOut(ResponseSchema):
    key: str
    label: str
    answer: str


class AliasOut(ResponseSchema):
    phase: str
    alias: str


class RegistrationDetailsOut(ResponseSchema):
    """What only a team and the organisers see of its registration."""

    answers: list[AnswerOut] = []
    contacts: list[ContactOut] = []
    aliases: list[AliasOut] = Field(default=[], description="Its names in the phases whose teams are anonymous.")

    def get_details(self) -> dict[str, Any]:
        return {field: getattr(self, field) for field in RegistrationDetailsOut.model_fields}


class TeamRegistrationOut(RegistrationDetailsOut):
    id: int
    name: str
    affiliation: str
    approved: bool
    disqualification: str
    created_at: datetime
