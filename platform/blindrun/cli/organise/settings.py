"""The `organise` commands for a task's settings, publication, organisers and audit log."""

from typing import TYPE_CHECKING, Annotated

import typer

from blindrun.cli.options import AsJson, SlugArgument, format_table
from blindrun.cli.organise.options import (
    AssignmentsArgument,
    EmailArgument,
    create_organiser_client,
    format_values,
    parse_assignments,
)
from blindrun.client.terminal import format_datetime, print_result

if TYPE_CHECKING:
    from blindrun.core.schemas.base import RequestSchema

app = typer.Typer()


@app.command()
def settings(slug: SlugArgument, assignments: AssignmentsArgument = None, as_json: AsJson = False) -> None:
    """Show the task's settings, or change them, as in terms=@terms.md limits.time_s=600."""
    from blindrun.core.schemas.organiser import SettingsIn, SettingsOut

    client, path = create_organiser_client(slug)
    body = parse_assignments(SettingsIn, assignments) if assignments else None
    task = client.send_request("PATCH" if body else "GET", f"{path}/settings", SettingsOut, body)
    values = task.settings | {"published": task.published, "organisers": task.organisers}
    print_result(task, format_values(values), as_json=as_json)


@app.command()
def publish(slug: SlugArgument, as_json: AsJson = False) -> None:
    """Make the task public."""
    from blindrun.core.schemas.organiser import FlagIn

    _send_change(slug, "PUT", "published", FlagIn(value=True), "The task is published.", as_json)


@app.command()
def unpublish(slug: SlugArgument, as_json: AsJson = False) -> None:
    """Make the task a draft again."""
    from blindrun.core.schemas.organiser import FlagIn

    _send_change(slug, "PUT", "published", FlagIn(value=False), "The task is a draft again.", as_json)


@app.command("add-organiser")
def add_organiser(slug: SlugArgument, email: EmailArgument, as_json: AsJson = False) -> None:
    """Add an organiser, who will see the hidden data and every run."""
    from blindrun.core.schemas.organiser import EmailIn

    body = EmailIn.model_construct(email=email)
    _send_change(slug, "POST", "organisers", body, f"{email} is now an organiser.", as_json)


@app.command("remove-organiser")
def remove_organiser(slug: SlugArgument, email: EmailArgument, as_json: AsJson = False) -> None:
    """Remove an organiser."""
    from blindrun.core.schemas.organiser import EmailIn

    body = EmailIn.model_construct(email=email)
    _send_change(slug, "POST", "organisers/remove", body, f"{email} is no longer an organiser.", as_json)


@app.command()
def log(
    slug: SlugArgument,
    offset: Annotated[int, typer.Option(min=0, help="The number of newest entries to skip.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Show 1,000 entries of the audit log, newest first."""
    from blindrun.core.schemas.organiser import AuditEntryOut

    client, path = create_organiser_client(slug)
    entries = client.get_list(f"{path}/log", AuditEntryOut, offset=offset)
    rows = ([format_datetime(entry.created_at), entry.actor, entry.action] for entry in entries)
    table = format_table(["time", "user", "action"], rows, empty_message="No entries.")
    print_result({"entries": entries}, table, as_json=as_json)


def _send_change(slug: str, method: str, operation: str, body: RequestSchema, message: str, as_json: bool) -> None:
    from blindrun.core.schemas.organiser import SettingsOut

    client, path = create_organiser_client(slug)
    print_result(client.send_request(method, f"{path}/{operation}", SettingsOut, body), message, as_json=as_json)
