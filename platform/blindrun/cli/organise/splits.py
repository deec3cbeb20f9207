"""The `organise split` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from blindrun.cli.options import AsJson, SlugArgument, format_table
from blindrun.cli.organise.options import (
    AssignmentsArgument,
    check_path_segment,
    create_group,
    create_organiser_client,
    parse_assignments,
)
from blindrun.client.terminal import print_result

if TYPE_CHECKING:
    from blindrun.client.api_client import ApiClient
    from blindrun.core.schemas.organiser import SplitDetailOut

app = create_group("split", "List, add, share, correct or retire test sets.")
SplitArgument = Annotated[str, typer.Argument(help="The split's name.")]


@app.command("list")
def list_splits(slug: SlugArgument, as_json: AsJson = False) -> None:
    """List the splits, and what teams can download of each."""
    from blindrun.core.schemas.organiser import SplitDetailOut

    client, path = create_organiser_client(slug)
    splits = client.get_list(f"{path}/data", SplitDetailOut)
    print_result({"splits": splits}, _format_splits(splits), as_json=as_json)


@app.command()
def add(
    slug: SlugArgument,
    split: SplitArgument,
    bundle: Annotated[Path, typer.Argument(exists=True, help="A bundle with the test set: a directory or an archive.")],
    as_json: AsJson = False,
) -> None:
    """Add a test set. Submissions are evaluated on it once it has a phase."""
    from blindrun.client.bundles import open_packed
    from blindrun.core.schemas.organiser import SplitDetailOut

    client, path = _resolve_split(slug, split)
    with open_packed(bundle) as archive:
        result = client.upload_file("PUT", path, SplitDetailOut, archive)
    print_result(result, "\n".join([*result.notices, f"The test set “{split}” is added."]), as_json=as_json)


@app.command()
def share(slug: SlugArgument, split: SplitArgument, assignments: AssignmentsArgument, as_json: AsJson = False) -> None:
    """Set what teams can download, as in inputs=true. truth=true also needs confirmation=SPLIT."""
    from blindrun.core.schemas.organiser import DownloadsIn, SplitDetailOut

    client, path = _resolve_split(slug, split)
    body = parse_assignments(DownloadsIn, assignments or [])
    result = client.send_request("PATCH", f"{path}/downloads", SplitDetailOut, body)
    print_result(result, _format_splits([result]), as_json=as_json)


@app.command("replace-truth")
def replace_truth(
    slug: SlugArgument,
    split: SplitArgument,
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The corrected truth.")],
    encoding: Annotated[str, typer.Option(help="For a text file that is not Unicode, such as cp1252.")] = "",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the file and list the changes only.")] = False,
    as_json: AsJson = False,
) -> None:
    """Replace a split's truth, and rescore its runs."""
    from blindrun.core.schemas.organiser import TruthCorrectionOut

    client, path = _resolve_split(slug, split)
    result = client.upload_file(
        "PUT", f"{path}/truth", TruthCorrectionOut, file, filename=file.name, encoding=encoding, dry_run=dry_run
    )
    rows = ([change.item_id, change.track, change.old or "-", change.new or "-"] for change in result.changes)
    table = format_table(["item", "track", "now", "corrected"], rows, empty_message="")
    print_result(result, f"{result.message}\n{table}".strip(), as_json=as_json)


@app.command()
def retire(
    slug: SlugArgument,
    split: SplitArgument,
    confirm: Annotated[str, typer.Option(metavar="SPLIT", help="The split's name again.")],
    as_json: AsJson = False,
) -> None:
    """Disclose every result, log and output on a split, permanently."""
    from blindrun.core.schemas.organiser import RetirementIn, SplitDetailOut

    client, path = _resolve_split(slug, split)
    body = RetirementIn.model_construct(confirmation=confirm)
    result = client.send_request("POST", f"{path}/retire", SplitDetailOut, body)
    print_result(result, "The split is retired.", as_json=as_json)


def _resolve_split(slug: str, name: str) -> tuple[ApiClient, str]:
    client, path = create_organiser_client(slug)
    return client, f"{path}/data/{check_path_segment(name, 'split')}"


def _format_splits(splits: list[SplitDetailOut]) -> str:
    rows = (
        [
            split.name,
            "retired" if split.retired else "public" if split.public_labels else "hidden",
            ", ".join(["inputs"] * split.inputs_downloadable + ["truth"] * split.truth_downloadable) or "-",
        ]
        for split in splits
    )
    return format_table(["split", "labels", "downloads"], rows, empty_message="")
