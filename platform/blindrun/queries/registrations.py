"""Teams' registrations: their answers, aliases and members' contact details. The caller checks the permission."""

from collections.abc import Iterable

from django.db.models import Prefetch, QuerySet, prefetch_related_objects

from blindrun.access.visibility import list_aliases
from blindrun.core.schemas.registration import AliasOut, AnswerOut, ContactOut, TeamRegistrationOut
from blindrun.models import Membership, Task, Team
from blindrun.services.teams.registration import CONTACT_FIELDS


def get_registered_teams(task: Task) -> QuerySet[Team]:
    return task.teams.filter(is_baseline=False, is_trial=False, edition="").order_by("id")


def describe_registrations(task: Task, teams: Iterable[Team]) -> list[TeamRegistrationOut]:
    """Return the registration of each of `teams` of `task`, in a constant number of queries."""
    teams, phases = list(teams), list(task.phases.all()) if task.anonymises_teams else []
    members = Membership.objects.select_related("user").order_by("id")
    prefetch_related_objects(teams, Prefetch("memberships", members))
    return [
        TeamRegistrationOut(
            **{field: getattr(team, field) for field in ("id", "name", "affiliation", "approved", "created_at")},
            disqualification=team.disqualification,
            answers=_describe_answers(task, team),
            contacts=[_describe_contact(membership) for membership in team.memberships.all()],
            aliases=[AliasOut(phase=phase.name, alias=alias) for phase, alias in list_aliases(team, phases)],
        )
        for team in teams
    ]


def describe_registration(team: Team) -> TeamRegistrationOut:
    return describe_registrations(team.task, [team])[0]


def _describe_answers(task: Task, team: Team) -> list[AnswerOut]:
    """Return an element for each question, and then the answers to questions that were removed."""
    labels = {question["key"]: question["label"] for question in task.registration_questions}
    labels |= {key: f"{key} (removed question)" for key in sorted(team.registration_answers.keys() - labels.keys())}
    return [
        AnswerOut(key=key, label=label, answer=team.registration_answers.get(key, "")) for key, label in labels.items()
    ]


def _describe_contact(membership: Membership) -> ContactOut:
    return ContactOut(email=membership.user.email, **{field: getattr(membership, field) for field in CONTACT_FIELDS})
