"""The `team` commands: registration, profile, invitations, resource usage and approval."""

import re
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from blindrun.cli.options import AsJson, CommandGroup, SlugArgument, create_client, create_task_client, format_table
from blindrun.cli.registration import (
    AnswerOption,
    FullNameOption,
    InstitutionOption,
    OtherContactOption,
    collect_registration,
    format_registration,
)
from blindrun.client.terminal import format_datetime, print_result, print_status
from blindrun_tasks.errors import InputError

if TYPE_CHECKING:
    from blindrun.core.schemas.teams import TeamOut

app = typer.Typer(
    name="team", help="Create, join or edit a team, or approve teams.", no_args_is_help=True, cls=CommandGroup
)
AFFILIATION_HELP = "Your university or company."
AcceptTerms = Annotated[bool, typer.Option("--accept-terms", help="Accept the task's terms without a prompt.")]


@app.command()
def create(
    slug: SlugArgument,
    name: Annotated[str, typer.Argument(help="The team's name on the leaderboard.")],
    affiliation: Annotated[str, typer.Option(help=AFFILIATION_HELP)] = "",
    answer: AnswerOption = None,
    full_name: FullNameOption = None,
    institution: InstitutionOption = None,
    other_contact: OtherContactOption = None,
    accept_terms: AcceptTerms = False,
    as_json: AsJson = False,
) -> None:
    """Create a team for a task."""
    from blindrun.core.schemas.tasks import TaskOut
    from blindrun.core.schemas.teams import NewTeamIn, TeamOut

    client, path = create_task_client(slug)
    task = client.get(path, TaskOut)
    accepts_terms = accept_terms or _confirm_terms(task.terms)
    registration = collect_registration(
        answer,
        full_name,
        institution,
        other_contact,
        questions=task.registration_questions,
        requires_name=task.requires_member_names,
    )
    body = NewTeamIn.model_construct(name=name, affiliation=affiliation, accepts_terms=accepts_terms, **registration)
    _print_team(client.send_request("POST", f"{path}/team", TeamOut, body), as_json)


@app.command()
def show(slug: SlugArgument, as_json: AsJson = False) -> None:
    """Show your team."""
    from blindrun.core.schemas.teams import TeamOut

    client, path = create_task_client(slug)
    _print_team(client.get(f"{path}/team", TeamOut), as_json)


@app.command()
def edit(
    slug: SlugArgument,
    name: Annotated[str | None, typer.Option(help="The team's name on the leaderboard.")] = None,
    affiliation: Annotated[str | None, typer.Option(help=AFFILIATION_HELP)] = None,
    description: Annotated[
        str | None, typer.Option(help="A description of your method, for the overview paper.")
    ] = None,
    paper_url: Annotated[str | None, typer.Option(help="The URL of your system's paper.")] = None,
    answer: AnswerOption = None,
    full_name: FullNameOption = None,
    institution: InstitutionOption = None,
    other_contact: OtherContactOption = None,
    as_json: AsJson = False,
) -> None:
    """Change your team's profile and registration answers, or your contact details."""
    from blindrun.core.schemas.teams import TeamOut, TeamProfileIn

    client, path = create_task_client(slug)
    fields = {"name": name, "affiliation": affiliation, "description": description, "paper_url": paper_url}
    changes: dict[str, Any] = {key: value for key, value in fields.items() if value is not None}
    changes |= collect_registration(answer, full_name, institution, other_contact)
    _print_team(
        client.send_request("PATCH", f"{path}/team", TeamOut, TeamProfileIn.model_construct(**changes)), as_json
    )


@app.command()
def invite(
    slug: SlugArgument,
    email: Annotated[str, typer.Argument(help="The e-mail address of the invitee's account.")],
    as_json: AsJson = False,
) -> None:
    """Send an invitation to your team by e-mail."""
    from blindrun.core.schemas.teams import InvitationIn, InvitationLinkOut

    client, path = create_task_client(slug)
    link = client.send_request(
        "POST", f"{path}/team/invitations", InvitationLinkOut, InvitationIn.model_construct(email=email)
    )
    print_result(link, f"The invitation is being sent. You can also share its link: {link.url}", as_json=as_json)


@app.command()
def join(
    link: Annotated[str, typer.Argument(help="The invitation's link.")],
    full_name: FullNameOption = None,
    institution: InstitutionOption = None,
    other_contact: OtherContactOption = None,
    accept_terms: AcceptTerms = False,
    as_json: AsJson = False,
) -> None:
    """Accept an invitation."""
    from blindrun.core.schemas.teams import InvitationPreviewOut, MembershipIn, TeamOut

    client = create_client()
    match = re.fullmatch(rf"{re.escape(client.url)}/invitations/([-\w]+)/?", link.strip(), re.ASCII)
    if match is None:
        raise InputError(f"LINK is not an invitation link from {client.url}. Log in to the site that sent it.")
    path = f"invitations/{match[1]}"
    preview = client.get(path, InvitationPreviewOut)
    accepts_terms = accept_terms or _confirm_terms(preview.terms)
    contact = collect_registration(
        None, full_name, institution, other_contact, requires_name=preview.requires_member_names
    )
    body = MembershipIn.model_construct(accepts_terms=accepts_terms, **contact)
    _print_team(client.send_request("POST", path, TeamOut, body), as_json)


@app.command()
def terms(slug: SlugArgument, accept_terms: AcceptTerms = False, as_json: AsJson = False) -> None:
    """Show a task's terms, and accept them if they have changed."""
    from blindrun.core.schemas.tasks import TaskOut
    from blindrun.core.schemas.teams import TeamOut

    client, path = create_task_client(slug)
    team, terms_text = client.get(f"{path}/team", TeamOut), client.get(path, TaskOut).terms
    if team.terms_accepted:
        print_status(f"{terms_text}\n\nYou have accepted these terms." if terms_text else "This task has no terms.")
    elif accept_terms or _confirm_terms(terms_text):
        team = client.send_request("POST", f"{path}/team/terms", TeamOut)
        print_status("You have accepted the terms.")
    _print_team(team, as_json)


@app.command()
def usage(
    slug: SlugArgument,
    delete_unused: Annotated[
        bool, typer.Option("--delete-unused", help="Delete unused images, and failed and cancelled submissions' files.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show your team's storage and worker time."""
    from blindrun.core.schemas.teams import TeamUsageOut

    client, path = create_task_client(slug)
    if delete_unused:
        client.send_action("DELETE", f"{path}/team/unused-files")
        print_status("The files are deleted. Their storage is released in about a minute.")
    team_usage = client.get(f"{path}/team/usage", TeamUsageOut)
    text = (
        f"Storage: {team_usage.storage_bytes / 2**20:,.1f} MB of {team_usage.storage_limit_bytes / 2**20:,.0f} MB\n"
        f"Worker time in the last 24 hours: {team_usage.worker_time_s / 3600:,.2f} h "
        f"of {team_usage.worker_time_limit_s / 3600:,g} h"
    )
    print_result(team_usage, text, as_json=as_json)


@app.command()
def leave(slug: SlugArgument, as_json: AsJson = False) -> None:
    """Leave a team that has not submitted yet."""
    client, path = create_task_client(slug)
    client.send_action("POST", f"{path}/team/leave")
    print_result({"left": slug}, "You have left the team.", as_json=as_json)


@app.command()
def waiting(slug: SlugArgument, as_json: AsJson = False) -> None:
    """List the teams that are waiting for approval (organisers only)."""
    from blindrun.core.schemas.teams import WaitingTeamsOut

    client, path = create_task_client(slug)
    response = client.get(f"{path}/teams/waiting", WaitingTeamsOut)
    rows = [
        [team.name, team.affiliation, ", ".join(team.members), format_datetime(team.created_at)]
        for team in response.teams
    ]
    text = format_table(
        ["team", "affiliation", "members", "registered"], rows, empty_message="No team is waiting for approval."
    )
    for team in response.teams:
        if team.answers or any(contact.full_name for contact in team.contacts):
            text += "\n".join(["", "", team.name, *format_registration(team)])
    unlisted_count = response.count - len(rows)
    print_result(
        response, text + (f"\n{unlisted_count:,} more are waiting." if unlisted_count else ""), as_json=as_json
    )


@app.command()
def approve(
    slug: SlugArgument, team: Annotated[str, typer.Argument(help="The team's name.")], as_json: AsJson = False
) -> None:
    """Approve a team, which starts its hidden runs (organisers only)."""
    from blindrun.core.schemas.teams import ApprovalIn, RegistrationOut

    client, path = create_task_client(slug)
    registration = client.send_request(
        "POST", f"{path}/teams/approve", RegistrationOut, ApprovalIn.model_construct(team=team)
    )
    print_result(
        registration, f"The team {registration.name} is approved: {', '.join(registration.members)}", as_json=as_json
    )


def _confirm_terms(terms: str) -> bool:
    """Print `terms`, and prompt the user to accept them. Return False if there are none.

    Raise InputError if the user declines, or if standard input is not a terminal.
    """
    if terms:
        print_status(f"{terms}\n")
        if not sys.stdin.isatty():
            raise InputError("To take part, accept the terms above: add --accept-terms.")
        if not typer.confirm("Do you accept these terms?", err=True):
            raise InputError("You have not accepted the terms, so nothing has changed.")
    return bool(terms)


def _print_team(team: TeamOut, as_json: bool) -> None:
    lines = [
        f"Team {team.name} in {team.task}: {', '.join(team.members)}",
        *(team.affiliation, team.description, team.paper_url),
        *format_registration(team),
        *(f"Invited: {invitation.email}" for invitation in team.invitations),
        ""
        if team.approved or team.disqualification
        else "Its hidden runs wait for the organisers' approval. You will get an e-mail.",
        "" if team.terms_accepted else f"The terms have changed: run `blindrun team terms {team.task}`.",
        team.disqualification and f"{'Disqualified' if team.approved else 'Rejected'}: {team.disqualification}",
    ]
    print_result(team, "\n".join(filter(None, lines)), as_json=as_json)
