"""Parameters and helper functions of the `organise` commands."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from blindrun.cli.options import CommandGroup, create_task_client
from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.errors import InputError

if TYPE_CHECKING:
    from blindrun.client.api_client import ApiClient
    from blindrun.core.schemas.base import RequestSchema

AssignmentsArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[KEY=VALUE]...",
        help="Keys as in hosting.yaml. KEY= clears a value, KEY=@FILE reads a text, and a list is written [a, b].",
    ),
]
EmailArgument = Annotated[str, typer.Argument(help="The account's e-mail address.")]
ReasonOption = Annotated[str, typer.Option("--reason", help="The team receives it by e-mail.")]


def create_group(name: str, help_text: str) -> typer.Typer:
    return typer.Typer(name=name, help=help_text, no_args_is_help=True, cls=CommandGroup)


def create_organiser_client(slug: str) -> tuple[ApiClient, str]:
    """Return an API client, and the path of the organisers' operations on the task `slug`."""
    client, path = create_task_client(slug)
    return client, f"{path}/organise"


def parse_assignments[T: RequestSchema](schema: type[T], assignments: list[str], **fixed_values: Any) -> T:
    """Return the `schema` with `fixed_values` and `assignments`, each KEY=VALUE or SECTION.KEY=VALUE."""
    from pydantic import ValidationError

    from blindrun_tasks.formats.yaml_files import format_validation_error, parse_yaml

    values = dict(fixed_values)
    for assignment in assignments:
        key, separator, text = assignment.partition("=")
        name, _, nested_name = key.partition(".")
        if not separator or name not in schema.model_fields:
            keys = ", ".join(schema.model_fields)
            raise InputError(f"Expected KEY=VALUE with one of the keys {keys}; got {quote_value(assignment)}.")
        value: object = text
        if schema.model_fields[name].annotation is str:
            value = read_text_file(Path(text[1:])) if text.startswith("@") else text
        elif not text or text.startswith(("[", "{")):
            # In a list, so that an empty value is read as None and not as an empty document.
            value = cast(list[object], parse_yaml(f"- {text}".encode(errors="replace"), f"The value of {key}"))[0]
        section = values.get(name)
        values[name] = (section if isinstance(section, dict) else {}) | {nested_name: value} if nested_name else value
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise InputError(format_validation_error(error, "Invalid value")) from None


def read_text_file(path: Path) -> str:
    from blindrun_tasks.formats.tables.text import open_text

    with open_text(path) as file:
        return file.read()


def format_values(values: dict[str, Any]) -> str:
    """Return a line for each of `values`. A long text is abbreviated."""
    lines = (f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in values.items())
    return "\n".join(line if len(line) <= 200 else f"{line[:200]}…" for line in lines)


def check_path_segment(name: str, noun: str) -> str:
    """Return `name`, that of a `noun`. Raise InputError if it would change the meaning of a URL."""
    if not re.fullmatch(r"\w[-\w.]*", name, re.ASCII):
        raise InputError(f"{quote_value(name)} is not the name of a {noun}.")
    return name
