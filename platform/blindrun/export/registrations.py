"""CSV tables of a task's teams and members. They hold personal data, so no archive of results includes them."""

from collections.abc import Iterator, Sequence
from io import BytesIO

from blindrun.access.permissions import RequestUser, is_organiser, require_permission
from blindrun.core.errors import NotFoundError
from blindrun.core.schemas.registration import ContactOut, TeamRegistrationOut
from blindrun.export.spreadsheets import encode_csv
from blindrun.models import Task
from blindrun.queries.registrations import describe_registrations, get_registered_teams
from blindrun.services.tasks.downloads import Download


def export_registrations(user: RequestUser, task: Task, file_name: str) -> Download:
    """Return `file_name`, which is teams.csv or members.csv."""
    require_permission(user, is_organiser, task)
    generate_rows = {"teams.csv": _generate_team_rows, "members.csv": _generate_member_rows}.get(file_name)
    if generate_rows is None:
        raise NotFoundError
    rows = generate_rows(describe_registrations(task, get_registered_teams(task)))
    return Download(BytesIO(encode_csv(rows)), f"{task.slug}-registered-{file_name}")


def _generate_team_rows(teams: list[TeamRegistrationOut]) -> Iterator[Sequence[object]]:
    keys = list(dict.fromkeys(answer.key for team in teams for answer in team.answers))
    yield [
        *("team", "affiliation", "approved", "disqualification", "registered_at", "members"),
        *(f"answer:{key}" for key in keys),
        *(f"alias:{alias.phase}" for team in teams[:1] for alias in team.aliases),
    ]
    for team in teams:
        answers = {answer.key: answer.answer for answer in team.answers}
        yield [
            *(team.name, team.affiliation, team.approved, team.disqualification, team.created_at.isoformat()),
            ", ".join(contact.email for contact in team.contacts),
            *(answers.get(key, "") for key in keys),
            *(alias.alias for alias in team.aliases),
        ]


def _generate_member_rows(teams: list[TeamRegistrationOut]) -> Iterator[Sequence[object]]:
    yield ["team", *ContactOut.model_fields]
    for team in teams:
        for contact in team.contacts:
            yield [team.name, *contact.model_dump().values()]
