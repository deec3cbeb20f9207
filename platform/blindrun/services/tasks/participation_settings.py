"""Validation of a task's settings for registration, anonymity, questions and public data."""

from typing import Any

import pydantic
from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from blindrun.core.errors import RuleViolationError
from blindrun.core.licences import CUSTOM_LICENCE_PREFIX, clean_licence
from blindrun.core.schemas.registration import MAX_QUESTIONS, RegistrationQuestion
from blindrun.models import Task
from blindrun.models.tasks import MAX_DATA_NOTICE_CHARACTERS

MAX_EMAIL_CHARACTERS = 254
# Each field of `Task`, with its name in the audit log.
PARTICIPATION_SETTING_LABELS = {
    "registration_questions": "registration questions",
    "requires_member_names": "requirement of members' names",
    "anonymises_teams": "anonymity of teams",
    "contact_email": "contact address",
    "accepts_questions": "acceptance of questions",
    "public_data": "public access to the data",
    "data_licence": "data's licence",
    "data_notice": "data's licence notice",
}


def clean_participation_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return `settings`, which maps fields of `Task` to values, in their stored form."""
    cleaned = dict(settings)
    if "registration_questions" in settings:
        cleaned["registration_questions"] = _clean_questions(settings["registration_questions"])
    if licence := settings.get("data_licence"):
        cleaned["data_licence"] = clean_licence(licence, field="data_licence")
    if email := settings.get("contact_email"):
        cleaned["contact_email"] = _clean_email(email)
    if (length := len(settings.get("data_notice", ""))) > MAX_DATA_NOTICE_CHARACTERS:
        raise RuleViolationError(
            f"Invalid value for `data_notice`: expected at most {MAX_DATA_NOTICE_CHARACTERS:,} characters; "
            f"got {length:,}."
        )
    return cleaned


def check_public_data(task: Task) -> None:
    """Raise RuleViolationError if the data settings of `task` contradict each other."""
    if task.public_data and task.restricts_data:
        raise RuleViolationError(
            "The data cannot be both public (`public_data`) and restricted to approved teams (`restricts_data`)."
        )
    if task.public_data and not task.data_licence:
        raise RuleViolationError("Public data needs a licence: set `data_licence`.")
    if CUSTOM_LICENCE_PREFIX in task.data_licence and not task.data_notice.strip():
        raise RuleViolationError(f"The licence {task.data_licence} is not a standard one: state it in `data_notice`.")


def _clean_email(email: str) -> str:
    try:
        validate_email(email.strip() if len(email) <= MAX_EMAIL_CHARACTERS else "")
    except ValidationError:
        raise RuleViolationError(
            f"Invalid value for `contact_email`: expected an e-mail address; got “{email[:60]}”."
        ) from None
    return email.strip()


def _clean_questions(questions: list[Any]) -> list[dict[str, Any]]:
    if len(questions) > MAX_QUESTIONS:
        raise RuleViolationError(
            f"Invalid value for `registration_questions`: expected at most {MAX_QUESTIONS}; got {len(questions):,}."
        )
    questions_by_key: dict[str, dict[str, Any]] = {}
    for number, fields in enumerate(questions, 1):
        try:
            question = RegistrationQuestion.model_validate(fields)
        except pydantic.ValidationError as error:
            first_error = error.errors()[0]
            location = "".join(f", `{name}`" for name in first_error["loc"][:1])
            reason = first_error["msg"].removeprefix("Value error, ")
            raise RuleViolationError(f"Invalid registration question {number}{location}: {reason}.") from None
        if question.key in questions_by_key:
            raise RuleViolationError(f"Two registration questions have the key “{question.key}”.")
        questions_by_key[question.key] = question.model_dump()
    return list(questions_by_key.values())
