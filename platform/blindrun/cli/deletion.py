"""The commands that archive and delete tasks, test sets and submissions, and the `account` and `legal` commands."""

import re
import sys
from enum import StrEnum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from blindrun.cli.options import AsJson, CommandGroup, SlugArgument, create_client, create_task_client
from blindrun.client.terminal import print_result, print_status, strip_control_characters
from blindrun_tasks.errors import InputError

if TYPE_CHECKING:
    from blindrun.client.api_client import ApiClient

task_app = typer.Typer()
app = typer.Typer()
account_app = typer.Typer(name="account", help="Export or delete your account.", no_args_is_help=True, cls=CommandGroup)
app.add_typer(account_app)

Yes = Annotated[bool, typer.Option("--yes", help="Delete without asking for the typed confirmation.")]
Restore = Annotated[bool, typer.Option("--restore", help="Undo the archiving.")]
SplitArgument = Annotated[str, typer.Argument(metavar="NAME", help="The test set's name.")]
SubmissionArgument = Annotated[int, typer.Argument(metavar="SUBMISSION", help="The submission's ID.", min=1)]


class LegalPageName(StrEnum):
    PRIVACY = auto()
    IMPRINT = auto()


@task_app.command("delete")
def delete_task(slug: SlugArgument, yes: Yes = False, as_json: AsJson = False) -> None:
    """Delete a task that you organise, with its teams, submissions and files."""
    _delete_subject(*create_task_client(slug), yes=yes, as_json=as_json)


@task_app.command("delete-test-set")
def delete_split(slug: SlugArgument, name: SplitArgument, yes: Yes = False, as_json: AsJson = False) -> None:
    """Delete a test set, with its phases, their submissions and their files."""
    _delete_subject(*_create_split_client(slug, name), yes=yes, as_json=as_json)


@task_app.command("delete-submission")
def delete_submission(submission: SubmissionArgument, yes: Yes = False, as_json: AsJson = False) -> None:
    """Delete a submission to a task that you organise, with its runs and files. No quota is refunded."""
    _delete_subject(create_client(), f"submissions/{submission}", yes=yes, as_json=as_json)


@task_app.command("archive")
def archive_task(slug: SlugArgument, restore: Restore = False, as_json: AsJson = False) -> None:
    """Close a task to registrations and submissions. Its results and files stay."""
    _archive_subject(*create_task_client(slug), f"the task {slug}", restore=restore, as_json=as_json)


@task_app.command("archive-test-set")
def archive_split(slug: SlugArgument, name: SplitArgument, restore: Restore = False, as_json: AsJson = False) -> None:
    """Close the phases of a test set to submissions. Its results and files stay."""
    _archive_subject(*_create_split_client(slug, name), f"the test set {name}", restore=restore, as_json=as_json)


@task_app.command("archive-submission")
def archive_submission(submission: SubmissionArgument, restore: Restore = False, as_json: AsJson = False) -> None:
    """Remove a submission from the leaderboards. Its runs and files stay."""
    subject = f"submission {submission}"
    _archive_subject(create_client(), f"submissions/{submission}", subject, restore=restore, as_json=as_json)


@account_app.command("export")
def export_account(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The file to create.")] = Path(
        "blindrun-account.json"
    ),
    as_json: AsJson = False,
) -> None:
    """Download the site's records of your account, as JSON."""
    from blindrun_runners.atomic_write import write_atomically

    if output.exists():
        raise InputError(f"{output} already exists. Choose another file with --output.")
    with write_atomically(output) as path:
        create_client().download_file("me/export", path)
        path.chmod(0o600)
    print_result({"file": str(output)}, f"Wrote {output}.", as_json=as_json)


@account_app.command("delete")
def delete_account(
    email: Annotated[str, typer.Option(help="For admins: the address of another account to delete.")] = "",
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Delete your account. Ranked results stay, without your name."""
    _delete_subject(create_client(), "me", yes=yes, as_json=as_json, email=email or None)


@app.command("legal")
def show_legal_page(
    name: Annotated[LegalPageName, typer.Argument(metavar="PAGE", help="privacy or imprint.")],
    source: Annotated[
        Path | None, typer.Option("--set", metavar="FILE", help="For admins: replace it with this Markdown file.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show or set the site's privacy notice or imprint."""
    from blindrun.core.schemas.deletion import LegalPageIn, LegalPageOut

    if source is None:
        page = create_client().get(f"legal/{name}", LegalPageOut)
        print_result(page, page.body or "The site's admin has not written this page yet.", as_json=as_json)
        return
    try:
        body = LegalPageIn.model_construct(body=source.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{source} is not UTF-8 text.") from None
    page = create_client().send_request("PUT", f"admin/legal/{name}", LegalPageOut, body)
    print_result(page, f"Saved the {name} page.", as_json=as_json)


def _create_split_client(slug: str, name: str) -> tuple[ApiClient, str]:
    if not re.fullmatch(r"[-\w]+", name, re.ASCII):
        raise InputError(f"{name!r} is not the name of a test set.")
    client, path = create_task_client(slug)
    return client, f"{path}/splits/{name}"


def _delete_subject(client: ApiClient, path: str, *, yes: bool, as_json: bool, **params: str | None) -> None:
    """Print the consequences of deleting the API resource `path`, and delete it once that is confirmed."""
    from blindrun.core.schemas.deletion import DeletionIn, DeletionOut

    plan = client.get(f"{path}/deletion", DeletionOut, **params)
    if plan.blockers:
        raise InputError(strip_control_characters(" ".join(plan.blockers)))
    print_status("\n".join(plan.consequences))
    if not yes:
        print_status(f"To delete {plan.subject}, type “{plan.confirmation}”: ", end="")
    answer = plan.confirmation if yes else sys.stdin.readline().strip()
    if answer != plan.confirmation:
        raise InputError("The confirmation does not match, so nothing was deleted. In a script, pass --yes.")
    body = DeletionIn.model_construct(confirmation=answer)
    result = client.send_request("POST", f"{path}/deletion", DeletionOut, body, **params)
    print_result(result, f"Deleted {result.subject}.", as_json=as_json)


def _archive_subject(client: ApiClient, path: str, subject: str, *, restore: bool, as_json: bool) -> None:
    from blindrun.core.schemas.deletion import ArchivalIn, ArchivalOut

    result = client.send_request("PUT", f"{path}/archival", ArchivalOut, ArchivalIn(archived=not restore))
    print_result(result, f"{'Restored' if restore else 'Archived'} {subject}.", as_json=as_json)
