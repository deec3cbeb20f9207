"""The `results` commands: list, cite, download, publish and withdraw versions of a task's results."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from blindrun.cli.options import AsJson, CommandGroup, PhaseOption, SlugArgument, create_task_client, format_table
from blindrun.client.terminal import format_datetime, print_result, print_status
from blindrun_tasks.errors import InputError

if TYPE_CHECKING:
    from blindrun.client.api_client import ApiClient
    from blindrun.core.schemas.results_versions import ResultsVersionOut

POLL_INTERVAL_S = 0.5
BUILD_TIMEOUT_S = 600
LinkArgument = Annotated[str, typer.Argument(metavar="LINK", help="A version's permanent link, or its key.")]

app = typer.Typer(
    name="results", help="Cite, download or publish a task's final results.", no_args_is_help=True, cls=CommandGroup
)


@app.command("list")
def list_versions(slug: SlugArgument, as_json: AsJson = False) -> None:
    """List the permanent links of a task's published results."""
    from blindrun.core.schemas.results_versions import ResultsVersionOut

    client, path = create_task_client(slug)
    versions = client.get_all(f"{path}/results", ResultsVersionOut)
    rows = (
        [version.phase, version.number, format_datetime(version.created_at), version.status, version.url]
        for version in versions
    )
    table = format_table(["phase", "version", "created", "status", "link"], rows, empty_message="No versions yet.")
    print_result({"versions": versions}, table, as_json=as_json)


@app.command()
def cite(link: LinkArgument, as_json: AsJson = False) -> None:
    """Print the BibTeX entry of a version."""
    import tempfile

    from blindrun.core.schemas.results_versions import CITATION_BIB

    client, path, version = _get_available_version(link)
    with tempfile.TemporaryDirectory(prefix="blindrun-") as directory:
        client.download_file(f"{path}/{CITATION_BIB}", file := Path(directory, CITATION_BIB))
        bibtex = file.read_text(encoding="utf-8", errors="replace")
    print_result(version.get_received_json() | {"bibtex": bibtex}, bibtex.strip(), as_json=as_json)


@app.command()
def download(
    link: LinkArgument,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="The new file. Default: ./results-KEY.zip.")
    ] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Download the CSV file instead of the archive.")] = False,
    as_json: AsJson = False,
) -> None:
    """Download the archive of a version, and check its SHA-256."""
    from blindrun.client.links import download_new_file
    from blindrun.core.schemas.results_versions import ARCHIVE_ZIP, RESULTS_CSV

    client, path, version = _get_available_version(link)
    name = RESULTS_CSV if csv else ARCHIVE_ZIP
    output = output or Path(path.replace("/", "-")).with_suffix(Path(name).suffix)
    download_new_file(client, f"{path}/{name}", output, sha256=version.files[name])
    summary = {"file": str(output), "sha256": version.files[name], "status": version.status}
    print_result(summary, f"Wrote {output}, with the SHA-256 {version.files[name]}.", as_json=as_json)


@app.command()
def publish(
    slug: SlugArgument,
    author: Annotated[list[str], typer.Option(metavar="NAME", help="An author, as 'Family, Given'. Repeatable.")],
    phase: PhaseOption = "",
    licence: Annotated[str, typer.Option(help="CC-BY-4.0, CC-BY-SA-4.0, CC-BY-NC-4.0 or CC0-1.0.")] = "CC-BY-4.0",
    doi: Annotated[str, typer.Option(help="A DOI that you have reserved for the archive.")] = "",
    as_json: AsJson = False,
) -> None:
    """Publish the results of an ended phase that you organise, and create a version with a permanent link."""
    import time

    from blindrun.core.schemas.results_versions import ResultsVersionIn, ResultsVersionOut

    client, path = create_task_client(slug)
    body = ResultsVersionIn.model_construct(authors=author, licence=licence, doi=doi, phase=phase)
    version = client.send_request("POST", f"{path}/results", ResultsVersionOut, body)
    deadline = time.monotonic() + BUILD_TIMEOUT_S
    if version.status == "pending":
        print_status("Building the files. This waits for any active run of the phase.")
    while version.status == "pending" and time.monotonic() < deadline:
        time.sleep(POLL_INTERVAL_S)
        version = client.get(f"results/{version.key}", ResultsVersionOut)
    if version.failure:
        raise InputError(version.failure)
    print_result(version, f"Version {version.number} is {version.status}: {version.url}", as_json=as_json)


@app.command()
def withdraw(link: LinkArgument, as_json: AsJson = False) -> None:
    """Withdraw a version permanently. Its link then says so, and shows no results."""
    from blindrun.client.links import resolve_link
    from blindrun.core.schemas.results_versions import ResultsVersionOut

    client, path = resolve_link(link, "results")
    version = client.send_request("DELETE", path, ResultsVersionOut)
    print_result(version, f"Version {version.number} is withdrawn.", as_json=as_json)


def _get_available_version(link: str) -> tuple[ApiClient, str, ResultsVersionOut]:
    """Return the client, the API path and the version of `link`. Warn if it is not current."""
    from blindrun.client.links import resolve_link
    from blindrun.core.schemas.results_versions import ResultsVersionOut

    client, path = resolve_link(link, "results")
    version = client.get(path, ResultsVersionOut)
    message = f"Version {version.number} is {version.status}."
    message += f" The latest is {version.superseded_by}" if version.superseded_by else ""
    if not version.files:
        raise InputError(message)
    if version.status != "current":
        print_status(f"note: {message}")
    return client, path, version
