"""Parameters and helper functions that several commands share."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from blindrun.cli.report import format_columns
from blindrun.client.terminal import strip_control_characters

if TYPE_CHECKING:
    from blindrun.client.api_client import ApiClient

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
SlugArgument = Annotated[str, typer.Argument(metavar="TASK", help="The task's short name, as in its URL.")]
CommandOption = Annotated[
    str,
    typer.Option(
        "--command", help="The command, in single quotes. Default: the code's main script, or the image's entrypoint."
    ),
]
GitRefOption = Annotated[
    str, typer.Option("--git-ref", metavar="REF", help="Use the code of this tag, branch or commit of the repository.")
]
PhaseOption = Annotated[str, typer.Option("--phase", help="The phase's ID or name.")]


class CommandGroup(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List the visible commands, and wrap long summaries, which Typer would truncate."""
        with formatter.section("Commands"):
            visible_commands = {name: command for name, command in self.commands.items() if not command.hidden}
            formatter.write_dl([(name, command.get_short_help_str(200)) for name, command in visible_commands.items()])


def create_task_client(slug: str) -> tuple[ApiClient, str]:
    """Return an API client, and the API path of the task `slug`."""
    from blindrun.client.api_client import get_task_path

    return create_client(), get_task_path(slug)


def create_client() -> ApiClient:
    """Return an API client with the stored or configured credentials."""
    from blindrun.client.api_client import ApiClient

    return ApiClient()


def format_table(header: list[str], rows: Iterable[Iterable[object]], *, empty_message: str) -> str:
    """Return `header` and `rows` as aligned columns without control characters, or `empty_message` if there are no
    rows.
    """
    cells = [[" ".join(strip_control_characters(str(cell)).split()) for cell in row] for row in rows]
    return format_columns([header, *cells]) if cells else empty_message
