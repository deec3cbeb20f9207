"""The `runtimes` commands: list, add and remove."""

from pathlib import Path
from typing import Annotated

import typer

from blindrun.cli.options import AsJson, CommandGroup, SlugArgument, create_task_client, format_table
from blindrun.client.terminal import print_result
from blindrun_tasks.errors import InputError

app = typer.Typer(
    name="runtimes", help="List the runtimes that code can run in, or add one.", no_args_is_help=True, cls=CommandGroup
)
NameArgument = Annotated[str, typer.Argument(help="The runtime's name: lower-case letters, digits, - and _.")]


@app.command("list")
def list_runtimes(slug: SlugArgument, as_json: AsJson = False) -> None:
    """List a task's runtimes. --json includes the version of each installed package."""
    from blindrun.core.schemas.code import RuntimeOut

    client, path = create_task_client(slug)
    runtimes = client.get_list(f"{path}/runtimes", RuntimeOut)
    rows = ([runtime.name, runtime.python_version or "-", runtime.description] for runtime in runtimes)
    print_result(
        {"runtimes": runtimes}, format_table(["--runtime", "Python", ""], rows, empty_message=""), as_json=as_json
    )


@app.command()
def add(
    slug: SlugArgument,
    name: NameArgument,
    archive: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="An archive from `docker save`.")],
    description: Annotated[str, typer.Option(help="One line for the teams.")] = "",
    as_json: AsJson = False,
) -> None:
    """Offer an image with Python as a runtime of a task that you organise. Its teams can download it."""
    from blindrun.core.schemas.code import RuntimeOut

    client, path = create_task_client(slug)
    runtime = client.upload_file("PUT", _get_runtime_path(path, name), RuntimeOut, archive, description=description)
    print_result(runtime, f"The task offers the runtime {name}, with Python {runtime.python_version}.", as_json=as_json)


@app.command()
def remove(slug: SlugArgument, name: NameArgument, as_json: AsJson = False) -> None:
    """Stop offering one of a task's own runtimes. Existing submissions keep it."""
    client, path = create_task_client(slug)
    client.send_action("DELETE", _get_runtime_path(path, name))
    print_result({"removed": name}, f"Removed the runtime {name}.", as_json=as_json)


def _get_runtime_path(task_path: str, name: str) -> str:
    if not (name.isascii() and name.replace("-", "").replace("_", "").isalnum()):
        raise InputError(f"A runtime's name must consist of lower-case letters, digits, - and _; got {name!r}.")
    return f"{task_path}/runtimes/{name}"
