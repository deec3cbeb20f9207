"""Options and prompts for registration questions and contact details, and the command `team registrations`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from blindrun.cli.options import AsJson, SlugArgument, create_task_client
from blindrun.client.terminal import print_result, strip_control_characters
from blindrun_tasks.errors import InputError

if TYPE_CHECKING:
    from blindrun.core.schemas.registration import RegistrationDetailsOut, RegistrationQuestion

app = typer.Typer()
AnswerOption = Annotated[
    list[str] | None,
    typer.Option("--answer", metavar="KEY=TEXT", help="Answer a registration question that `task show` lists."),
]
FullNameOption = Annotated[str | None, typer.Option(help="Your name, for your team and the organisers.")]
InstitutionOption = Annotated[str | None, typer.Option(help="Your own institution.")]
OtherContactOption = Annotated[str | None, typer.Option(help="Your telephone number or chat name.")]


@app.command("registrations")
def list_registrations(
    slug: SlugArgument,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIRECTORY", help="Write teams.csv and members.csv there instead."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the teams with their answers, contact details and aliases (organisers only)."""
    from blindrun.core.schemas.registration import TeamRegistrationOut
    from blindrun_tasks.formats.writers import write_atomically

    client, path = create_task_client(slug)
    if output:
        output.mkdir(parents=True, exist_ok=True)
        files = [output / name for name in ("teams.csv", "members.csv")]
        for file in files:
            with write_atomically(file) as temporary_path:
                client.download_file(f"{path}/registrations/{file.name}", temporary_path)
        print_result({"files": list(map(str, files))}, f"Wrote {files[0]} and {files[1]}.", as_json=as_json)
        return
    teams = client.get_all(f"{path}/registrations", TeamRegistrationOut)
    text = "\n\n".join("\n".join([team.name, *format_registration(team)]) for team in teams)
    print_result({"teams": teams}, text or "No team has registered.", as_json=as_json)


def collect_registration(
    answers: list[str] | None,
    full_name: str | None,
    institution: str | None,
    other_contact: str | None,
    *,
    questions: Sequence[RegistrationQuestion] = (),
    requires_name: bool = False,
) -> dict[str, Any]:
    """Return the request fields `answers` and `contact`, each only if it is not empty.

    On a terminal, prompt for the `questions` that `answers` lacks, and with `requires_name` for a missing `full_name`.
    """
    from blindrun.core.schemas.registration import ContactIn

    answers_by_key = {}
    for answer in answers or ():
        key, separator, text = answer.partition("=")
        if not separator:
            raise InputError(f"Invalid value for --answer: expected KEY=TEXT; got {answer[:60]!r}.")
        answers_by_key[key.strip()] = text
    if sys.stdin.isatty():
        for question in questions:
            if question.key not in answers_by_key:
                prompt = question.label + f" ({' / '.join(question.allowed_answers)})" * bool(question.allowed_answers)
                default = None if question.required else ""
                answers_by_key[question.key] = typer.prompt(
                    strip_control_characters(prompt), default=default, show_default=False, err=True
                )
        if requires_name and full_name is None:
            full_name = typer.prompt("Your name", err=True)
    details = {"full_name": full_name, "institution": institution, "other_contact": other_contact}
    contact: dict[str, Any] = {field: value for field, value in details.items() if value is not None}
    fields: dict[str, Any] = {"answers": answers_by_key} if answers_by_key else {}
    return fields | ({"contact": ContactIn.model_construct(**contact)} if contact else {})


def format_registration(details: RegistrationDetailsOut) -> list[str]:
    """Return an indented line for each member, answer and alias in `details`."""
    lines = [
        ", ".join(filter(None, [contact.email, contact.full_name, contact.institution, contact.other_contact]))
        for contact in details.contacts
    ]
    lines += [f"{answer.key}: {answer.answer or '-'}" for answer in details.answers]
    lines += [f"Alias in the {alias.phase} phase: {alias.alias}" for alias in details.aliases]
    return [f"  {' '.join(line.split())}" for line in lines]
