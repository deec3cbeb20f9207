"""The `data` commands: list, download, release and withdraw versions of a task's training data."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from blindrun.cli.options import AsJson, CommandGroup, SlugArgument, create_task_client
from blindrun.client.terminal import format_datetime, print_result
from blindrun_tasks.errors import InputError

if TYPE_CHECKING:
    from blindrun.client.api_client import ApiClient
    from blindrun.core.schemas.data_versions import DataVersionOut

app = typer.Typer(
    name="data",
    help="Download training data or test inputs, or release a version.",
    no_args_is_help=True,
    cls=CommandGroup,
)


@app.command("list")
def list_versions(slug: SlugArgument, as_json: AsJson = False) -> None:
    """List the versions of a task's training data, with what changed. The first is the current one."""
    from blindrun.core.schemas.data_versions import DataVersionOut

    client, path = create_task_client(slug)
    versions = client.get_all(f"{path}/data-versions", DataVersionOut)
    print_result({"versions": versions}, "\n\n".join(map(_format_version, versions)), as_json=as_json)


@app.command("pull")
def pull_data(
    slug: SlugArgument,
    version: Annotated[int | None, typer.Option(help="Default: the current version.", min=1)] = None,
    inputs: Annotated[
        str, typer.Option(metavar="SPLIT", help="Download this split's inputs instead, to make a predictions file.")
    ] = "",
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="DIRECTORY", help="A new directory. Default: TASK-train-vN or TASK-SPLIT-inputs."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Download and unpack a version of the training data, or a split's inputs."""
    from blindrun.core.schemas.tasks import TaskOut

    client, path = create_task_client(slug)
    if inputs:
        if version or not re.fullmatch(r"[-\w]+", inputs, re.ASCII):
            raise InputError(f"--inputs expects the name of a split, and no --version; got {inputs!r}.")
        directory = output or Path(f"{slug}-{inputs}-inputs")
        _download_directory(client, f"{path}/data/{inputs}/inputs.zip", directory)
        text = f"Wrote the inputs of {inputs} to {directory}."
        print_result({"task": slug, "split": inputs, "directory": str(directory)}, text, as_json=as_json)
        return
    current_number = client.get(path, TaskOut).data_version
    number = version or current_number
    if number > current_number:
        raise InputError(f"--version must be at most {current_number}, the current version; got {number}.")
    directory = output or Path(f"{slug}-train-v{number}")
    _download_directory(client, f"{path}/data/train.zip", directory, version=number)
    summary = {"task": slug, "version": number, "directory": str(directory)}
    print_result(summary, f"Wrote version {number} to {directory}.", as_json=as_json)


@app.command("release")
def release_version(
    slug: SlugArgument,
    source: Annotated[
        Path, typer.Argument(help="A directory or zip of all training files, one of them, or a table of corrections.")
    ],
    note: Annotated[str, typer.Option(help="What teams are told, besides the list of changes.")] = "",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the data and list the changes only.")] = False,
    as_json: AsJson = False,
) -> None:
    """For organisers: release the next version of the training data, and e-mail the teams."""
    import tempfile

    from blindrun.core.schemas.data_versions import DataReleaseOut
    from blindrun_tasks.formats.archives import list_visible_files, write_zip

    if not source.exists():
        raise InputError(f"{source} does not exist.")
    client, path = create_task_client(slug)
    with tempfile.TemporaryDirectory(prefix="blindrun-") as directory:
        file = Path(directory, "training-directory.zip") if source.is_dir() else source
        if source.is_dir():
            with file.open("wb") as stream:
                write_zip(stream, source, list_visible_files(source))
        release = client.upload_file(
            "POST", f"{path}/training-data", DataReleaseOut, file, filename=file.name, note=note, dry_run=dry_run
        )
    lines = [*release.changes, *release.notices, *["Nothing was released."] * (not release.released)]
    print_result(release, "\n".join(lines), as_json=as_json)


@app.command("withdraw")
def withdraw_version(
    slug: SlugArgument,
    version: Annotated[int, typer.Argument(help="An earlier version's number.", min=1)],
    reason: Annotated[str, typer.Option(help="What teams are told.")],
    as_json: AsJson = False,
) -> None:
    """For organisers: stop downloads of an earlier version, and new runs on it. This cannot be undone."""
    from blindrun.core.schemas.data_versions import DataVersionOut, DataWithdrawalIn

    client, path = create_task_client(slug)
    body = DataWithdrawalIn(reason=reason)
    result = client.send_request("POST", f"{path}/data-versions/{version}/withdraw", DataVersionOut, body)
    print_result(result, _format_version(result), as_json=as_json)


def _download_directory(client: ApiClient, path: str, output_directory: Path, **params: Any) -> None:
    """Download the zip at `path`, and unpack it atomically as `output_directory`, which must not exist."""
    import tempfile

    from blindrun_tasks.formats.archives import unpack_archive
    from blindrun_tasks.spec.bundle_layout import MAX_BUNDLE_BYTES, MAX_BUNDLE_FILES

    if output_directory.exists():
        raise InputError(f"{output_directory} already exists. Give a new directory with -o.")
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".blindrun-", dir=output_directory.parent) as directory:
        archive, unpacked_directory = Path(directory, Path(path).name), Path(directory, "unpacked")
        client.download_file(path, archive, **params)
        unpack_archive(archive, unpacked_directory, max_bytes=MAX_BUNDLE_BYTES, max_files=MAX_BUNDLE_FILES)
        unpacked_directory.rename(output_directory)


def _format_version(version: DataVersionOut) -> str:
    withdrawal = f"Withdrawn: {version.withdrawal_reason}" if version.withdrawn_at else ""
    heading = f"Version {version.number}, {format_datetime(version.created_at)}"
    return "\n".join(filter(None, [heading, withdrawal, version.note, *(f"- {line}" for line in version.changes)]))
