"""Terminal output: results go to standard output, and status messages and progress bars to standard error."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from blindrun.core.schemas.base import ResponseSchema

ESCAPE_SEQUENCES = re.compile(r"(\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(\x07|\x1b\\)")
CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def strip_control_characters(text: str) -> str:
    """Return `text` without the characters that can move the cursor, retitle the window or reverse text."""
    return CONTROL_CHARACTERS.sub("", ESCAPE_SEQUENCES.sub("", re.sub(r"\r\n?", "\n", text)))


def print_status(text: str, *, end: str = "\n") -> None:
    print(strip_control_characters(text), end=end, file=sys.stderr, flush=True)


def print_result(value: ResponseSchema | dict[str, Any], text: str, *, as_json: bool) -> None:
    """Print `text`, or with `as_json` print `value`. A response is printed exactly as the site sent it."""
    if as_json:
        print(json.dumps(value, default=lambda response: response.get_received_json()))
    else:
        print(strip_control_characters(text))


def format_datetime(timestamp: datetime | None) -> str:
    """Return `timestamp` in the local time zone, or a dash for None."""
    return f"{timestamp.astimezone():%Y-%m-%d %H:%M %Z}" if timestamp else "-"


@contextmanager
def show_progress(
    description: str, total: int | None = None, *, has_size: bool = False
) -> Iterator[Callable[..., None]]:
    """Show a progress bar, and yield a function that takes the completed bytes and, optionally, a new total.

    `has_size` shows byte counts before `total` is known. If standard error is no terminal, only one line is printed.
    """
    from rich import progress as bars
    from rich.console import Console

    if not sys.stderr.isatty():
        print_status(f"{description} ({total / 2**20:,.1f} MB)" if total and total >= 2**20 else description)
        yield lambda *_: None
        return
    size_columns = (
        [bars.DownloadColumn(), bars.TransferSpeedColumn(), bars.TimeRemainingColumn()] if total or has_size else []
    )
    columns = [bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), *size_columns]
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as display:
        task_id = display.add_task(strip_control_characters(description), total=total)
        yield lambda completed, total=None: display.update(task_id, completed=completed, total=total)
