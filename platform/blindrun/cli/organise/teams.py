"""The `organise team` commands. `blindrun team approve` approves a team."""

from typing import TYPE_CHECKING, Annotated

import typer

from blindrun.cli.options import AsJson, PhaseOption, SlugArgument, format_table
from blindrun.cli.organise.options import (
    AssignmentsArgument,
    EmailArgument,
    ReasonOption,
    create_group,
    create_organiser_client,
    parse_assignments,
)
from blindrun.client.terminal import format_datetime, print_result
from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.errors import InputError

if TYPE_CHECKING:
    from blindrun.core.schemas.base import RequestSchema
    from blindrun.core.schemas.organiser import TeamRowOut

app = create_group("team", "List teams, and disqualify one or give it more time, runs or storage.")
TeamArgument = Annotated[str, typer.Argument(help="The team's name, or else its ID.")]


@app.command("list")
def list_teams(slug: SlugArgument, as_json: AsJson = False) -> None:
    """List the teams with their members."""
    from blindrun.core.schemas.organiser import TeamRowOut

    client, path = create_organiser_client(slug)
    teams = client.get_all(f"{path}/teams", TeamRowOut)
    rows = ([team.id, team.name, _get_status(team), team.affiliation, ", ".join(team.members)] for team in teams)
    table = format_table(["team", "name", "status", "affiliation", "members"], rows, empty_message="No teams yet.")
    print_result({"teams": teams}, table, as_json=as_json)


@app.command()
def show(slug: SlugArgument, team: TeamArgument, as_json: AsJson = False) -> None:
    """Show a team's members, deadlines and remaining runs."""
    _send_request(slug, team, "GET", "", None, as_json)


@app.command()
def disqualify(slug: SlugArgument, team: TeamArgument, reason: ReasonOption, as_json: AsJson = False) -> None:
    """Disqualify a team, or reject its registration."""
    from blindrun.core.schemas.organiser import ReasonIn

    _send_request(slug, team, "PUT", "/disqualification", ReasonIn.model_construct(reason=reason), as_json)


@app.command()
def reinstate(slug: SlugArgument, team: TeamArgument, as_json: AsJson = False) -> None:
    """Reinstate a disqualified team."""
    _send_request(slug, team, "DELETE", "/disqualification", None, as_json)


@app.command("remove-member")
def remove_member(slug: SlugArgument, team: TeamArgument, email: EmailArgument, as_json: AsJson = False) -> None:
    """Remove a member from a team."""
    from blindrun.core.schemas.organiser import EmailIn

    _send_request(slug, team, "POST", "/members/remove", EmailIn.model_construct(email=email), as_json)


@app.command()
def extend(
    slug: SlugArgument,
    team: TeamArgument,
    phase: PhaseOption = "",
    until: Annotated[
        str, typer.Option(metavar="TIME", help="In the phase's time zone. Default: the phase's own deadline.")
    ] = "",
    admit_late: Annotated[bool, typer.Option("--admit-late", help="Accept later submissions, unranked.")] = False,
    as_json: AsJson = False,
) -> None:
    """Set a team's deadline in a phase."""
    from blindrun.core.schemas.organiser import ExtensionIn

    body = ExtensionIn.model_construct(phase=phase, closes_at=until or None, admits_late=admit_late)
    _send_request(slug, team, "PUT", "/extension", body, as_json)


@app.command()
def grant(
    slug: SlugArgument,
    team: TeamArgument,
    count: Annotated[int, typer.Argument(help="The number of extra runs.")],
    phase: PhaseOption = "",
    track: Annotated[str, typer.Option(help="Where each track has its own quota. Default: each track.")] = "",
    as_json: AsJson = False,
) -> None:
    """Add runs to a team's quota in a phase."""
    from blindrun.core.schemas.organiser import GrantIn

    _send_request(
        slug, team, "POST", "/grants", GrantIn.model_construct(phase=phase, count=count, track=track), as_json
    )


@app.command()
def limits(slug: SlugArgument, team: TeamArgument, assignments: AssignmentsArgument, as_json: AsJson = False) -> None:
    """Set a team's extra_storage_mb=N and extra_worker_hours=N."""
    from blindrun.core.schemas.organiser import ExtraLimitsIn

    _send_request(slug, team, "PATCH", "/limits", parse_assignments(ExtraLimitsIn, assignments or []), as_json)


def _send_request(
    slug: str, name_or_id: str, method: str, operation: str, body: RequestSchema | None, as_json: bool
) -> None:
    """Send `body` to the `operation` of the team `name_or_id`, and print the team."""
    from blindrun.core.schemas.organiser import TeamDetailOut, TeamRowOut

    client, path = create_organiser_client(slug)
    name = " ".join(name_or_id.split())
    team_ids = [team.id for team in client.get_list(f"{path}/teams", TeamRowOut, name=name)] if name else []
    if not team_ids and name.isascii() and name.isdecimal():
        team_ids = [int(name)]
    if len(team_ids) != 1:
        raise InputError(
            f"{len(team_ids)} teams are called {quote_value(name)}. Use an ID from `blindrun organise team list`."
        )
    team = client.send_request(method, f"{path}/teams/{team_ids[0]}{operation}", TeamDetailOut, body)
    rows = ([row.phase, format_datetime(row.closes_at), row.quota_left] for row in team.phases)
    lines = [
        f"Team {team.name} ({_get_status(team)}): {', '.join(team.members)}",
        f"Extra storage: {team.extra_storage_mb:,} MB. Extra worker time: {team.extra_worker_hours:,} h a day.",
        format_table(["phase", "deadline", "runs left"], rows, empty_message=""),
    ]
    print_result(team, "\n".join(lines), as_json=as_json)


def _get_status(team: TeamRowOut) -> str:
    if team.disqualification or not team.approved:
        return "disqualified" if team.disqualification else "waiting"
    return "baseline" if team.is_baseline else "trial" if team.is_trial else "approved"
