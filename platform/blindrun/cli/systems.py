"""The `system` commands: describe, download, publish, withdraw and list."""

from pathlib import Path
from typing import Annotated

import typer

from blindrun.cli.options import AsJson, CommandGroup, SlugArgument, create_client, create_task_client, format_table
from blindrun.client.terminal import print_result

SubmissionArgument = Annotated[
    int, typer.Argument(metavar="SUBMISSION", help="A submission's ID, from `blindrun runs`.", min=1)
]
DescriptionOption = Annotated[str | None, typer.Option("--description", help="What the system does.")]
PaperOption = Annotated[str | None, typer.Option("--paper-url", metavar="URL", help="A link to its paper.")]
SourceOption = Annotated[str | None, typer.Option("--source-url", metavar="URL", help="A link to its source code.")]
CommitOption = Annotated[str | None, typer.Option("--commit", metavar="HASH", help="The commit it was built from.")]

app = typer.Typer(
    name="system", help="Describe, download or publish a submitted system.", no_args_is_help=True, cls=CommandGroup
)


def collect_details(
    description: str | None, paper_url: str | None, source_url: str | None, commit: str | None
) -> dict[str, str]:
    """Return the options that were given, by their names in the API."""
    values = {"description": description, "paper_url": paper_url, "source_url": source_url, "commit": commit}
    return {name: value for name, value in values.items() if value is not None}


@app.command()
def describe(
    submission_id: SubmissionArgument,
    description: DescriptionOption = None,
    paper_url: PaperOption = None,
    source_url: SourceOption = None,
    commit: CommitOption = None,
    as_json: AsJson = False,
) -> None:
    """Print or change a submission's description, paper link, source URL and commit. An empty value clears one."""
    from blindrun.core.schemas.submission_details import SubmissionDetailsIn, SubmissionDetailsOut

    client, path = create_client(), f"submissions/{submission_id}"
    if changes := collect_details(description, paper_url, source_url, commit):
        body = SubmissionDetailsIn.model_construct(None, **changes)
        details = client.send_request("PATCH", f"{path}/details", SubmissionDetailsOut, body)
    else:
        details = client.get(path, SubmissionDetailsOut)
    fields = details.model_dump()
    print_result(fields, "\n".join(f"{name}: {value or '-'}" for name, value in fields.items()), as_json=as_json)


@app.command()
def download(
    reference: Annotated[
        str, typer.Argument(metavar="SYSTEM", help="A published system's link, or the ID of a submission of yours.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIRECTORY", help="The new directory. Default: ./system-ID."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Download a system's images, code, models and trained output."""
    from blindrun.client.systems import download_system, resolve_system
    from blindrun.core.schemas.systems import SystemOut

    client, path = resolve_system(reference)
    system = client.get(path, SystemOut)
    directory = output or Path(f"system-{system.submission}")
    download_system(client, path, system, directory)
    lines = [
        f"Wrote {', '.join(system.files)} to {directory}." + f" Licence: {system.licence}." * bool(system.licence),
        f"`blindrun try DATA --system {directory}` runs it.",
    ]
    print_result(system.get_received_json() | {"directory": str(directory)}, "\n".join(lines), as_json=as_json)


@app.command()
def publish(
    submission_id: SubmissionArgument,
    licence: Annotated[str, typer.Option(help="An SPDX identifier, such as Apache-2.0 or MIT.")],
    as_json: AsJson = False,
) -> None:
    """Let anyone download a submission of your team, with its earlier stages, commands and models."""
    from blindrun.core.schemas.systems import SystemOut, SystemPublicationIn

    body = SystemPublicationIn.model_construct(licence=licence)
    system = create_client().send_request("PUT", f"submissions/{submission_id}/publication", SystemOut, body)
    print_result(system, f"Published {', '.join(system.files)} under {system.licence}: {system.url}", as_json=as_json)


@app.command()
def withdraw(submission_id: SubmissionArgument, as_json: AsJson = False) -> None:
    """Withdraw a published system. Its link stops working permanently."""
    create_client().send_action("DELETE", f"submissions/{submission_id}/publication")
    print_result({"submission": submission_id}, f"Submission {submission_id} is no longer published.", as_json=as_json)


@app.command("list")
def list_systems(slug: SlugArgument, as_json: AsJson = False) -> None:
    """List a task's published systems."""
    from blindrun.core.schemas.systems import SystemSummaryOut

    client, path = create_task_client(slug)
    systems = client.get_all(f"{path}/systems", SystemSummaryOut)
    rows = ([system.team, system.name, system.licence, system.url] for system in systems)
    table = format_table(["team", "system", "licence", "link"], rows, empty_message="No published systems yet.")
    print_result({"systems": systems}, table, as_json=as_json)
