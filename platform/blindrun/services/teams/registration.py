"""Validation of a team's answers to the registration questions, and of a member's contact details."""

from collections.abc import Mapping

from blindrun.core.errors import RuleViolationError
from blindrun.core.formatting import sanitise_for_database
from blindrun.core.schemas.registration import (
    MAX_ANSWER_CHARACTERS,
    MAX_CONTACT_CHARACTERS,
    ContactIn,
    RegistrationQuestion,
)
from blindrun.models import Membership, Task, Team
from blindrun_tasks.core.formatting import format_examples

CONTACT_FIELDS = tuple(ContactIn.model_fields)


def list_questions(task: Task) -> list[RegistrationQuestion]:
    return [RegistrationQuestion.model_validate(fields) for fields in task.registration_questions]


def list_missing_answers(team: Team) -> list[RegistrationQuestion]:
    """Return the required questions that `team` has not answered. The organisers can add one after it registered."""
    return [
        question
        for question in list_questions(team.task)
        if _is_missing(team, question, team.registration_answers.get(question.key, ""))
    ]


def set_answers(team: Team, answers: Mapping[str, str]) -> None:
    """Apply `answers`, by question key, to `team` without saving it. A new team must answer every required question."""
    questions = {question.key: question for question in list_questions(team.task)}
    if unknown_keys := sorted(answers.keys() - questions.keys()):
        raise RuleViolationError(
            f"Invalid key in `answers`: expected {format_examples(questions) or 'none'}; "
            f"got {format_examples(unknown_keys)}."
        )
    errors = []
    for key, question in questions.items():
        if key in answers or team.pk is None:
            answer = _clean_answer(question, answers.get(key, ""))
            if _is_missing(team, question, answer):
                requirement = "must be answered with yes" if question.type == "checkbox" else "needs an answer"
                errors.append(f"The registration question “{question.label}” (`{key}`) {requirement}.")
            team.registration_answers[key] = answer
    if errors:
        raise RuleViolationError(" ".join([*errors, "In a command, add --answer KEY=TEXT for each."]))
    team.registration_answers = {key: answer for key, answer in team.registration_answers.items() if answer}


def set_contact(membership: Membership, contact: Mapping[str, str]) -> None:
    """Apply the CONTACT_FIELDS that are in `contact` to `membership`, without saving it."""
    for field in contact.keys() & CONTACT_FIELDS:
        value = sanitise_for_database(" ".join(contact[field].split()))
        _check_length(f"`{field}`", value, MAX_CONTACT_CHARACTERS)
        setattr(membership, field, value)
    if membership.task.requires_member_names and not (membership.full_name or membership.team.is_trial):
        raise RuleViolationError("This task's organisers require each member's name: give `full_name` (--full-name).")


def _is_missing(team: Team, question: RegistrationQuestion, answer: str) -> bool:
    return question.required and not team.is_trial and (answer != "yes" if question.type == "checkbox" else not answer)


def _clean_answer(question: RegistrationQuestion, answer: str) -> str:
    answer = sanitise_for_database(answer.replace("\r\n", "\n").strip())
    _check_length(f"the answer `{question.key}`", answer, MAX_ANSWER_CHARACTERS)
    if not (answer and question.allowed_answers):
        return answer
    for choice in question.allowed_answers:
        if choice.casefold() == answer.casefold():
            return choice
    raise RuleViolationError(
        f"Invalid value for the answer `{question.key}`: expected one of "
        f"{format_examples(question.allowed_answers, 20)}; got “{answer[:60]}”."
    )


def _check_length(description: str, text: str, max_length: int) -> None:
    if len(text) > max_length:
        raise RuleViolationError(
            f"Invalid value for {description}: expected at most {max_length:,} characters; got {len(text):,}."
        )
