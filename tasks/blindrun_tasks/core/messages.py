"""Error and warning messages that refer to options, which each interface renders under its own name.

    raise InputError(t"The column {name} assigns no row to train. Check {OptionRef('split')}.")
    warnings.append(Message(t"Did not read {name}, since {OptionRef('test-share')} was given."))

Embed a `Message` or an `InputError` in another message with a template string too: an f-string keeps only its text.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from string.templatelib import Interpolation, Template, convert
from typing import Self


@dataclass(frozen=True)
class OptionRef:
    """A reference to an option. `name` is its command-line flag without the leading dashes."""

    name: str

    def __str__(self) -> str:
        return f"--{self.name}"


class Message(str):
    """A picklable string that records which of its `parts` are options. Its text has their command-line flags."""

    parts: tuple[str | OptionRef, ...]

    def __new__(cls, content: str | Template) -> Self:
        parts = tuple(_split_into_parts(content))
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message

    def __str__(self) -> Self:
        """Return this object, so that `str(error)` keeps the parts."""
        return self


def join_messages(separator: str, values: Iterable[str | OptionRef]) -> Message:
    """Join `values` as `str.join` does, and keep their references to options."""
    parts = [part for value in values for part in (separator, Interpolation(value))]
    return Message(Template(*parts[1:]))


def render_message(message: str, option_labels: Mapping[str, str]) -> str:
    """Return `message` with the label of each option in `option_labels`, by name. Other options keep their flags."""
    return "".join(
        option_labels.get(part.name, str(part)) if isinstance(part, OptionRef) else part
        for part in _split_into_parts(message)
    )


def _split_into_parts(value: object) -> Iterator[str | OptionRef]:
    match value:
        case OptionRef():
            yield value
        case Message():
            yield from value.parts
        case Template():
            for part in value:
                yield from _split_into_parts(part)
        case Interpolation(conversion=None, format_spec=""):
            yield from _split_into_parts(value.value)
        case Interpolation():
            yield format(convert(value.value, value.conversion), value.format_spec)
        case Exception():
            yield from _split_into_parts(str(value))
        case _:
            yield format(value)
