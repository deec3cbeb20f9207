"""The `organise export` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from blindrun.cli.options import AsJson, PhaseOption, SlugArgument, format_table
from blindrun.cli.organise.options import create_group, create_organiser_client
from blindrun.client.terminal import format_datetime, print_result, print_status
from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.errors import InputError

if TYPE_CHECKING:
    from blindrun.client.api_client import ApiClient
    from blindrun.core.schemas.organiser import ExportJobOut

POLL_INTERVAL_S = 1
JOB_TIMEOUT_S = 3600

app = create_group("export", "Download a phase's tables and predictions, or create a results snapshot.")
OutputOption = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="The new file.")]


@app.command("list")
def list_exports(slug: SlugArgument, phase: PhaseOption = "", as_json: AsJson = False) -> None:
    """List a phase's files and results snapshots."""
    from blindrun.core.schemas.organiser import ExportListOut

    client, path = create_organiser_client(slug)
    exports = client.get(f"{path}/export", ExportListOut, phase=phase)
    rows = ([snapshot.id, format_datetime(snapshot.created_at), snapshot.archive] for snapshot in exports.snapshots)
    table = format_table(["snapshot", "created", "SHA-256"], rows, empty_message="No results snapshots.")
    print_result(exports, "\n".join([*exports.files, "", table]), as_json=as_json)


@app.command()
def download(
    slug: SlugArgument,
    name: Annotated[str, typer.Argument(help="A file such as paper.zip or predictions.zip, or a snapshot's ID.")],
    phase: PhaseOption = "",
    output: OutputOption = None,
    as_json: AsJson = False,
) -> None:
    """Download a file or a results snapshot. They hold exact scores, outside the leak budget."""
    from blindrun.client.links import download_new_file
    from blindrun.core.schemas.organiser import ExportListOut

    client, path = create_organiser_client(slug)
    exports = client.get(f"{path}/export", ExportListOut, phase=phase)
    digests = {str(snapshot.id): snapshot.archive for snapshot in exports.snapshots}
    if name not in (*exports.files, *digests):
        raise InputError(f"Expected one of {format_examples([*exports.files, *digests], 20)}; got {quote_value(name)}.")
    output = output or Path(f"{slug}-results-{name}.zip" if name in digests else f"{slug}-{name}")
    if name in digests:
        operation, sha256 = f"frozen/{name}", digests[name]
    elif name == "predictions.zip":
        job = _run_job(client, path, str(exports.phase), "predictions")
        operation, sha256 = f"jobs/{job.id}/archive", job.archive
    else:
        operation, sha256 = f"{exports.phase}/files/{name}", ""
    download_new_file(client, f"{path}/export/{operation}", output, sha256=sha256)
    print_result({"file": str(output)}, f"Wrote {output}.", as_json=as_json)


@app.command()
def snapshot(slug: SlugArgument, phase: PhaseOption = "", output: OutputOption = None, as_json: AsJson = False) -> None:
    """Create a results snapshot on the site. With -o, download it too."""
    from blindrun.client.links import download_new_file

    client, path = create_organiser_client(slug)
    job = _run_job(client, path, phase, "snapshot")
    if output:
        download_new_file(client, f"{path}/export/jobs/{job.id}/archive", output, sha256=job.archive)
    print_result(job, f"The results snapshot is created, with the SHA-256 {job.archive}.", as_json=as_json)


@app.command()
def hardest(
    slug: SlugArgument,
    phase: PhaseOption = "",
    track: Annotated[str, typer.Option(help="Default: the first track.")] = "",
    as_json: AsJson = False,
) -> None:
    """List the items that most of the top systems get wrong. --json includes their texts."""
    from blindrun.core.schemas.organiser import HardestItemsOut

    client, path = create_organiser_client(slug)
    result = client.get(f"{path}/hardest", HardestItemsOut, phase=phase, track=track)
    rows = ([item.id, item.label, f"{item.error_count} of {result.system_count}"] for item in result.items)
    print_result(result, format_table(["item", "label", "wrong"], rows, empty_message="No items."), as_json=as_json)


def _run_job(client: ApiClient, path: str, phase: str, kind: str) -> ExportJobOut:
    """Request an export of `kind`, print its progress, and return the finished job."""
    import time
    from functools import partial

    from blindrun.client.api_client import retry_until_timeout
    from blindrun.core.schemas.organiser import ExportIn, ExportJobOut

    body = ExportIn.model_construct(phase=phase, kind=kind)
    job = client.send_request("POST", f"{path}/export/jobs", ExportJobOut, body)
    deadline, printed_status = time.monotonic() + JOB_TIMEOUT_S, ""
    while job.status == "pending":
        if time.monotonic() > deadline:
            raise InputError(f"The export is still pending after {JOB_TIMEOUT_S} s. Run the command again to resume.")
        status = (
            f"Compressed {job.done_count:,} of {job.total_count:,} files." if job.total_count else "Collecting files…"
        )
        if status != printed_status:
            print_status(printed_status := status)
        time.sleep(POLL_INTERVAL_S)
        job = retry_until_timeout(partial(client.get, f"{path}/export/jobs/{job.id}", ExportJobOut))
    if job.failure:
        raise InputError(job.failure)
    return job
