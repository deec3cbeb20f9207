"""Reading hand-written YAML within size limits, with scalars as strings, and formatting validation errors."""

from collections.abc import Callable, Iterator
from pathlib import Path

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from blindrun_tasks.core.formatting import escape_unprintable, format_examples
from blindrun_tasks.core.normalisation import find_duplicates
from blindrun_tasks.errors import InputError

MAX_YAML_BYTES = 100_000
MAX_NESTING = 10
_QUOTING_HINT = 'Put a value with a colon or a leading symbol in quotes, as in title: "Task 3: Spans".'
_SYNTAX_HINTS = {
    "mapping values are not allowed": f"{_QUOTING_HINT} Otherwise, check the indentation.",
    "'\\t'": "Indent with spaces, not tabs.",
    "cannot start any token": _QUOTING_HINT,
    "expected <block end>": f"Check the indentation. {_QUOTING_HINT}",
}


class _TextLoader(yaml.SafeLoader):
    """A loader that leaves scalars as strings. YAML would convert the labels `no` and `010` to False and 8."""

    yaml_implicit_resolvers = {
        first: [resolver for resolver in resolvers if resolver[0].endswith(":null")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


class _MergingLoader(_TextLoader):
    yaml_implicit_resolvers = _TextLoader.yaml_implicit_resolvers | {"<": yaml.SafeLoader.yaml_implicit_resolvers["<"]}


def read_yaml(path: Path, *, allow_aliases: bool = False, notices: list[str] | None = None) -> object:
    if path.stat().st_size > MAX_YAML_BYTES:
        raise InputError(f"{path.name} is larger than {MAX_YAML_BYTES:,} bytes. Long text belongs in README.md.")
    return parse_yaml(path.read_bytes(), path.name, allow_aliases=allow_aliases, notices=notices)


def parse_yaml(content: bytes, origin: str, *, allow_aliases: bool = False, notices: list[str] | None = None) -> object:
    """Parse `content`, which messages call `origin`. `allow_aliases` also allows merge keys.

    A repeated key is an error. With `notices`, it is reported there instead, and its last value applies.
    """
    try:
        depth = 0
        for event in yaml.parse(content, _TextLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING or (isinstance(event, yaml.AliasEvent) and not allow_aliases):
                alias_rule = "" if allow_aliases else "hold no aliases (*name) and "
                raise InputError(f"{origin} may {alias_rule}nest {MAX_NESTING} levels at most.")
        loader = (_MergingLoader if allow_aliases else _TextLoader)(content)
        root = loader.get_single_node()
        if allow_aliases:
            _check_expansion(root, origin)
        for problem in _describe_duplicate_keys(root, origin):
            if notices is None:
                raise InputError(problem)
            notices.append(f"{problem} Its last value applies.")
        return (root and loader.construct_document(root)) or {}
    except yaml.MarkedYAMLError as error:
        cause = _describe_syntax_error(error)
    except yaml.YAMLError as error:
        cause = escape_unprintable(" ".join(str(error).split())[:1000])
    except ValueError, LookupError, AttributeError, OverflowError:  # PyYAML does not wrap these
        cause = "a value does not match its !!tag, or has an invalid escape."
    raise InputError(f"{origin} is not valid YAML: {cause}")


def _check_expansion(root: yaml.Node | None, origin: str) -> None:
    """Raise InputError if `root` is too large or too deep with its aliases expanded, as it is with a cyclic one."""
    pending, size = [(root, 0)] if root else [], 0
    while pending:
        node, depth = pending.pop()
        size += 1 + len(node.value)
        if size > 10 * MAX_YAML_BYTES or depth > 2 * MAX_NESTING:
            raise InputError(f"{origin} is too large or too deep with its aliases (*name) expanded.")
        if isinstance(node, yaml.MappingNode):
            pending += [(child, depth + 1) for pair in node.value for child in pair]
        elif isinstance(node, yaml.SequenceNode):
            pending += [(child, depth + 1) for child in node.value]


def _describe_syntax_error(error: yaml.MarkedYAMLError) -> str:
    """Return the problem of `error` with its line numbers, and a hint for the common causes."""
    parts = ((error.context, error.context_mark), (error.problem, error.problem_mark))
    cause = ", ".join(f"{text} (line {mark.line + 1})" if mark else text for text, mark in parts if text)[:1000]
    hint = next((hint for substring, hint in _SYNTAX_HINTS.items() if substring in cause), "")
    return escape_unprintable(f"{cause}. {hint}".strip())


def _describe_duplicate_keys(node: yaml.Node | None, origin: str) -> Iterator[str]:
    """Yield a sentence for each mapping in `node` with a duplicate key, of which PyYAML silently keeps the last."""
    if isinstance(node, yaml.MappingNode):
        if duplicates := find_duplicates([str(key.value) for key, _ in node.value]):
            line_number = node.start_mark.line + 1
            yield f"{origin} repeats the key {format_examples(duplicates)} in the section at line {line_number}."
        for _, value in node.value:
            yield from _describe_duplicate_keys(value, origin)
    elif isinstance(node, yaml.SequenceNode):
        for value in node.value:
            yield from _describe_duplicate_keys(value, origin)


def format_validation_error(
    error: ValidationError, origin: str, get_message: Callable[[ErrorDetails], str | None] = lambda _: None
) -> str:
    """Return a one-line message for `error` in the file `origin`. `get_message` may override pydantic's messages."""
    problems = (
        filter(
            None,
            [".".join(map(str, details["loc"])), get_message(details) or details["msg"].removeprefix("Value error, ")],
        )
        for details in error.errors()[:5]
    )
    return escape_unprintable(f"{origin}: {'; '.join(map(': '.join, problems))}.")
