"""The `baselines image` command."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from blindrun.client.terminal import print_status
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.writers import write_atomically

app = typer.Typer()


@app.command()
def image(
    size: Annotated[Literal["small", "full"], typer.Argument(help="small has scikit-learn; full has torch too.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="The archive to write. Default: ./baseline-SIZE.tar."),
    ] = None,
) -> None:
    """Build an image with blindrun-baseline, as an archive for `blindrun try`, `docker load` or a site."""
    import shutil

    from blindrun.cli.local import get_cache_directory
    from blindrun.services.images.baseline_images import CACHE_DIRECTORY_NAME, ImageSize, build_baseline_archive
    from blindrun_runners.provision.engine_selection import ensure_engine

    output, cache_directory = output or Path(ImageSize(size).file_name), get_cache_directory(CACHE_DIRECTORY_NAME)
    if output.exists() or not output.parent.is_dir():
        raise InputError(f"Cannot write {output}. --output must be a new file in an existing directory.")
    cache_directory.mkdir(parents=True, exist_ok=True)
    with ensure_engine(cache_directory, requires_isolation=False, on_status=print_status) as host:
        archive = build_baseline_archive(host, cache_directory, ImageSize(size), on_status=print_status)
    with write_atomically(output) as temporary_path:
        shutil.copyfile(archive, temporary_path)
    typer.echo(f"Wrote {output} ({output.stat().st_size / 1e6:,.0f} MB)")
