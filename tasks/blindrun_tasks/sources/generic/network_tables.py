"""Readers of a network's tables: users with their posts and labels, and the retweet edges between them."""

import ast
import json
import re
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.core.messages import Message, OptionRef
from blindrun_tasks.core.normalisation import ROUNDED_IDS_HINT, is_rounded_id, normalise_cell, normalise_id
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Column, Table, TableSchema, read_table
from blindrun_tasks.sources.base.draft import Item
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.pipeline.corpus import get_label_key
from blindrun_tasks.sources.pipeline.readers import validate_encoding

Edges = Counter[tuple[str, str]]

SUBTASK = "label"
_EDGE_COLUMNS = (
    Column("source", ("source", "src", "from", "source id")),
    Column("target", ("target", "dst", "to", "target id")),
    Column("count", ("count", "weight", "retweets"), required=False),
)
_MAX_LIST_CHARACTERS = 1 << 20
# Excludes 1.000, which may mean one or a thousand.
_COUNT = re.compile(r"\d{1,15}|\d(\.\d{1,15})?[eE]\+?\d{1,2}")


def read_user_rows(path: Path, options: Options) -> Table:
    if len(options.label_columns) != 1:
        raise InputError(t"A network has one label for each user. Pass {OptionRef('label')} once.")
    texts = ("texts", "text", "posts", "tweets") if options.text_column == "text" else (options.text_column,)
    columns = [
        Column("id", (options.id_column,) if options.id_column else ("id", "user id", "user")),
        Column("text", texts, allows_lists=True),
        Column(get_label_key(SUBTASK), options.label_columns, allows_lists=True),
    ]
    return read_table(path, TableSchema(columns, encoding=validate_encoding(options.encoding)))


def collect_users(table: Table, notices: list[str]) -> list[Item]:
    """Return one item for each user in `table`, with one post per line.

    A user may have one row, or a row for each post.
    """
    users: dict[str, Item] = {}
    posts: dict[str, list[str]] = {}
    conflicting_rows = []
    for row, (user, label) in enumerate(
        zip(_read_ids(table, "id"), table.columns[get_label_key(SUBTASK)], strict=True)
    ):
        if not label:
            continue
        if users.setdefault(user, Item("", label, id=user)).label != label:
            conflicting_rows.append(row)
        posts.setdefault(user, []).extend(" ".join(post.split()) for post in _parse_posts(table.columns["text"][row]))
    table.reject_rows(conflicting_rows, "a user with a second, different label", "Give each user one label.")
    for user, item in users.items():
        users[user] = replace(item, text="\n".join(filter(None, posts[user])))
    notices.append(
        f"Read {format_count(len(users), 'user')} in {format_count(len(table.rows), 'row')} of "
        f"{quote_value(table.name)}."
    )
    if unlabelled := table.columns[get_label_key(SUBTASK)].count(""):
        notices.append(Message(t"Skipped {format_count(unlabelled, 'row')} whose label {OptionRef('map')} removes."))
    if users_without_text := [user for user, item in users.items() if not item.text]:
        notices.append(
            f"Kept {format_count(len(users_without_text), 'user')} with no text: {format_examples(users_without_text)}."
        )
    return list(users.values())


def read_edges(path: Path, users: list[str], options: Options, notices: list[str]) -> Edges:
    """Return the edge counts in `path` by source and target, summing repeated edges. `users` are the known ids."""
    layout = TableSchema(_EDGE_COLUMNS, encoding=options.encoding)
    table = read_table(path, layout)
    sources, targets, counts = _read_ids(table, "source"), _read_ids(table, "target"), _read_edge_counts(table)
    known, keys = set(users), Counter(map(normalise_id, users))
    user_by_key = {key: user for user in users if keys[key := normalise_id(user)] == 1}
    node_by_name = {
        name: name if name in known else user_by_key.get(normalise_id(name), name) for name in {*sources, *targets}
    }
    edges: Edges = Counter()
    for source, target, count in zip(sources, targets, counts, strict=True):
        edges[node_by_name[source], node_by_name[target]] += count
    if known.isdisjoint(node_by_name.values()):
        raise InputError(
            f"No edge of {quote_value(table.name)} touches a user: it has {format_examples(sorted(node_by_name), 3)}, "
            f"and the users are {format_examples(users, 3)}. Use the same ids in both tables."
        )
    notices.append(
        f"Read {format_count(len(edges), 'edge')} in {format_count(len(table.rows), 'row')} of "
        f"{quote_value(table.name)}."
    )
    if repeated := len(table.rows) - len(edges):
        notices.append(f"Added the counts of {format_count(repeated, 'repeated edge')} to their first row's.")
    if loops := sum(source == target for source, target in edges):
        notices.append(f"Kept {format_count(loops, 'loop')} from a user to themselves.")
    if unknown := sorted(set(node_by_name.values()) - known):
        notices.append(
            f"Kept the edges of {format_count(len(unknown), 'unknown user')}, with no text or label: "
            f"{format_examples(unknown)}."
        )
    if isolated := known.difference(*(edge for edge in edges if edge[0] != edge[1])):
        notices.append(f"Kept {format_count(len(isolated), 'isolated user')}, with no edge to another.")
    return edges


def _read_ids(table: Table, key: str) -> list[str]:
    ids = list(map(normalise_cell, table.get_required_cells(key)))
    table.reject_rows(
        (row for row, user_id in enumerate(ids) if is_rounded_id(user_id)), "a rounded id", ROUNDED_IDS_HINT
    )
    return ids


def _read_edge_counts(table: Table) -> list[int]:
    if "count" not in table.columns:
        return [1] * len(table.rows)
    cells = list(map(normalise_cell, table.get_required_cells("count")))
    numbers = (float(cell) if _COUNT.fullmatch(cell) else 0.0 for cell in cells)
    counts = [int(number) if number.is_integer() else 0 for number in numbers]
    invalid_rows = [row for row, count in enumerate(counts) if not count]
    problem = f"a count that is not a positive integer ({format_examples([cells[row] for row in invalid_rows])})"
    table.reject_rows(invalid_rows, problem, "Write it in digits alone, or remove the row.")
    return counts


def _parse_posts(cell: str) -> list[str]:
    """Return the posts in `cell`: a list in JSON or Python syntax, or else one post per line."""
    cell = cell.strip()
    if cell.startswith("[") and cell.endswith("]"):
        for parse in (json.loads, _parse_python_literal):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if isinstance(posts := parse(cell), list) and all(isinstance(post, str) for post in posts):
                    return posts
    return cell.split("\n")


def _parse_python_literal(cell: str) -> object:
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(cell) if len(cell) <= _MAX_LIST_CHARACTERS else None
