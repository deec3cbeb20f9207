"""The `backup` and `restore` commands."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import typer

from blindrun.cli.site.operations import open_site
from blindrun.cli.site.servers import Home
from blindrun.core.home import DEFAULT_HOME
from blindrun_runners.errors import RunnerError
from blindrun_tasks.formats.writers import write_atomically

if TYPE_CHECKING:
    from blindrun.operations.backup_format import Manifest

app = typer.Typer()

STANDARD_STREAM = Path("-")


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A new file, or - for standard output.")], home: Home = DEFAULT_HOME
) -> None:
    """Back up the site's database, files and secrets to one file. The site can keep running."""
    open_site(home)
    from blindrun.operations.backup import write_backup

    with _create_private_file(file) as stream:
        manifest = write_backup(stream)
    _print_summary("Backed up", manifest)


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A backup file, or - for standard input.")],
    home: Home = DEFAULT_HOME,
    check: Annotated[bool, typer.Option("--check", help="Only verify the backup. This requires no site.")] = False,
) -> None:
    """Restore a backup into an empty data directory and database."""
    from blindrun.operations.backup_format import verify_backup
    from blindrun.operations.bootstrap import start_django

    with _open_backup(file) as stream:
        if check:
            return _print_summary("Verified", verify_backup(stream))
        start_django(home)
        from blindrun.operations.restore import restore_backup

        manifest = restore_backup(stream)
    if os.environ.get("BLINDRUN_SECRET_KEY", "").strip().encode() not in (b"", manifest.secrets.get("secret-key")):
        print(
            "BLINDRUN_SECRET_KEY differs from the backup's. Unset it, or all users must sign in again.", file=sys.stderr
        )
    return _print_summary("Restored", manifest)


def _open_backup(file: Path) -> AbstractContextManager[IO[bytes]]:
    return nullcontext(sys.stdin.buffer) if file == STANDARD_STREAM else file.open("rb")


@contextmanager
def _create_private_file(file: Path) -> Iterator[IO[bytes]]:
    """Yield a stream that writes to the new `file` with mode 0600, or to standard output for `-`.

    The file is renamed to `file` only after it is complete and synced to disk.
    """
    if file == STANDARD_STREAM:
        if sys.stdout.isatty():
            raise RunnerError("Cannot write a backup to a terminal. Specify a file, or redirect the output.")
        yield sys.stdout.buffer
        sys.stdout.flush()
        return
    if os.path.lexists(file) or not file.parent.is_dir():
        raise RunnerError(f"Cannot write {file}. FILE must be a new file in an existing directory.")
    # Not hidden: a killed process leaves this directory, which may be large.
    work_directory = file.with_name(f"{file.name}.{secrets.token_hex(4)}.partial")
    with write_atomically(file, work_directory=work_directory) as temporary_path:
        temporary_path.touch(mode=0o600)
        with temporary_path.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())


def _print_summary(action: str, manifest: Manifest) -> None:
    """Print the record and file counts of `manifest` after `action`. Raise RunnerError if it lists missing files."""
    contents = f"{sum(manifest.rows.values()):,} records and {len(manifest.files):,} files"
    print(f"{action} {contents}, as of {manifest.made_at:%Y-%m-%d %H:%M:%S} UTC.", file=sys.stderr)
    if manifest.missing:
        raise RunnerError(
            f"The backup is usable, but the site had lost {len(manifest.missing)} of its files, such as "
            f"{manifest.missing[0]}. Copy them from files/ in an earlier backup."
        )
