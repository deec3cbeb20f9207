"""The `organise phase` commands."""

from typing import TYPE_CHECKING, Annotated

import typer

from blindrun.cli.options import AsJson, SlugArgument, format_table
from blindrun.cli.organise.options import (
    AssignmentsArgument,
    create_group,
    create_organiser_client,
    format_values,
    parse_assignments,
)
from blindrun.client.terminal import print_result
from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.errors import InputError

if TYPE_CHECKING:
    from blindrun.client.api_client import ApiClient
    from blindrun.core.schemas.organiser import PhaseDetailOut

app = create_group("phase", "List, add, edit or delete phases, and release or publish their scores.")
PhaseArgument = Annotated[str, typer.Argument(help="The phase's ID or name.")]
_COLUMNS = ("split", "opens_at", "closes_at", "time_zone", "accepts", "quota")


@app.command("list")
def list_phases(slug: SlugArgument, as_json: AsJson = False) -> None:
    """List the phases. --json includes all their settings."""
    from blindrun.core.schemas.organiser import PhaseDetailOut

    client, path = create_organiser_client(slug)
    phases = client.get_list(f"{path}/phases", PhaseDetailOut)
    rows = (
        [
            phase.id,
            phase.name,
            *("-" if phase.settings[key] is None else phase.settings[key] for key in _COLUMNS),
            "published" if phase.published else "live" if phase.settings["released"] else "hidden",
        ]
        for phase in phases
    )
    table = format_table(["phase", "name", *_COLUMNS, "scores"], rows, empty_message="The task has no phases.")
    print_result({"phases": phases}, table, as_json=as_json)


@app.command()
def add(
    slug: SlugArgument,
    name: Annotated[str, typer.Argument(help="The new phase's name.")],
    assignments: AssignmentsArgument = None,
    as_json: AsJson = False,
) -> None:
    """Add a phase, as in split=test 'closes_at=2030-05-31 23:59'."""
    from blindrun.core.schemas.organiser import PhaseDetailOut, PhaseIn

    client, path = create_organiser_client(slug)
    body = parse_assignments(PhaseIn, assignments or [], name=name)
    _print_phase(client.send_request("POST", f"{path}/phases", PhaseDetailOut, body), as_json)


@app.command()
def edit(slug: SlugArgument, phase: PhaseArgument, assignments: AssignmentsArgument, as_json: AsJson = False) -> None:
    """Change a phase's settings, as in quota=20 name=Final."""
    from blindrun.core.schemas.organiser import PhaseDetailOut, PhaseIn

    body = parse_assignments(PhaseIn, assignments or [])
    client, path = _resolve_phase(slug, phase)
    _print_phase(client.send_request("PATCH", path, PhaseDetailOut, body), as_json)


@app.command()
def delete(slug: SlugArgument, phase: PhaseArgument, as_json: AsJson = False) -> None:
    """Delete a phase that has no runs."""
    client, path = _resolve_phase(slug, phase)
    client.send_action("DELETE", path)
    print_result({"deleted": phase}, "The phase is deleted.", as_json=as_json)


@app.command()
def release(slug: SlugArgument, phase: PhaseArgument, as_json: AsJson = False) -> None:
    """Show a phase's live scores."""
    from blindrun.core.schemas.organiser import PhaseDetailOut

    client, path = _resolve_phase(slug, phase)
    result = client.send_request("POST", f"{path}/release", PhaseDetailOut)
    print_result(result, "Live scores are shown.", as_json=as_json)


@app.command()
def publish(
    slug: SlugArgument,
    phase: PhaseArgument,
    slices: Annotated[bool, typer.Option("--slices", help="Also publish the slices of 100 groups or more.")] = False,
    as_json: AsJson = False,
) -> None:
    """Publish the final runs of a phase that has ended."""
    from blindrun.core.schemas.organiser import PhaseDetailOut, PublicationIn

    client, path = _resolve_phase(slug, phase)
    result = client.send_request("PUT", f"{path}/publication", PhaseDetailOut, PublicationIn(with_slices=slices))
    print_result(result, "The results are published.", as_json=as_json)


@app.command()
def withdraw(slug: SlugArgument, phase: PhaseArgument, as_json: AsJson = False) -> None:
    """Withdraw a phase's published results, and their permanent links."""
    from blindrun.core.schemas.organiser import PhaseDetailOut

    client, path = _resolve_phase(slug, phase)
    result = client.send_request("DELETE", f"{path}/publication", PhaseDetailOut)
    print_result(result, "The results are withdrawn.", as_json=as_json)


def _resolve_phase(slug: str, id_or_name: str) -> tuple[ApiClient, str]:
    """Return an API client, and the path of the phase `id_or_name`."""
    from blindrun.core.schemas.organiser import PhaseDetailOut

    client, path = create_organiser_client(slug)
    phases = client.get_list(f"{path}/phases", PhaseDetailOut)
    phase_ids = {phase.name.casefold(): phase.id for phase in phases} | {str(phase.id): phase.id for phase in phases}
    if (phase_id := phase_ids.get(id_or_name.strip().casefold())) is None:
        names = format_examples([phase.name for phase in phases], 20) or "none"
        raise InputError(f"There is no phase {quote_value(id_or_name)}. Phases: {names}.")
    return client, f"{path}/phases/{phase_id}"


def _print_phase(phase: PhaseDetailOut, as_json: bool) -> None:
    print_result(phase, f"The phase “{phase.name}” is saved.\n{format_values(phase.settings)}", as_json=as_json)
