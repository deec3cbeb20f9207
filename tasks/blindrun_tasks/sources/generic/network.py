"""The source `network`: classification of users from their posts and the retweet graph."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from blindrun_tasks.core.formatting import format_count, format_examples
from blindrun_tasks.core.messages import OptionRef
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import list_visible_files
from blindrun_tasks.formats.tables import has_table_suffix
from blindrun_tasks.formats.writers import write_json_lines
from blindrun_tasks.kinds.network import EDGES_FILE
from blindrun_tasks.sources.base.draft import BundleDraft, PreparationReport
from blindrun_tasks.sources.base.importer import declare_importer
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.baselines.selection import list_small_baselines
from blindrun_tasks.sources.generic.network_tables import SUBTASK, Edges, collect_users, read_edges, read_user_rows
from blindrun_tasks.sources.pipeline.corpus import Subtask
from blindrun_tasks.sources.pipeline.file_discovery import open_release
from blindrun_tasks.sources.pipeline.label_mapping import resolve_labels
from blindrun_tasks.sources.writers.pages import build_task_page
from blindrun_tasks.sources.writers.users import (
    assign_split_ids,
    build_split_specs,
    build_user_bundle,
    sample_smoke_users,
    split_users,
)
from blindrun_tasks.spec import parse_spec
from blindrun_tasks.spec.bundle_layout import ITEMS_FILE

SMOKE_USER_COUNT = 120
_TABLE_NAME_PATTERNS = {
    "edges": re.compile("(?i)edge|retweet"),
    "users": re.compile("(?i)^(?!.*(edge|retweet)).*(user|node)"),
}
_INTRODUCTION = """
Predict each user's label from their posts and the retweet graph.

`$inputDataset/edges.jsonl` has the whole graph, a `source`, a `target` and a `count` to a line, with the edges between
the users to classify and the labelled ones. `$trainDataset/edges.jsonl` has the graph without the hidden users.
A user may have no edge, an edge may be a loop, and it may lead to a user of whom only the id is known.
"""


@declare_importer(
    *("edges", "id_column", "text_column", "label_columns", "threshold", "kind", "label_map", "positive"),
    *("test", "test_share", "seed", "title", "public_labels", "encoding"),
)
def prepare_network(path: Path, output: Path, options: Options) -> PreparationReport:
    notices: list[str] = []
    with ExitStack() as stack:
        input_paths = [path, options.edges or path, *([options.test] if options.test else [])]
        roots = {input_path: stack.enter_context(open_release(input_path)) for input_path in dict.fromkeys(input_paths)}
        if not options.edges and not roots[path].is_dir():
            raise InputError(
                t"Name the table of edges with {OptionRef('edges')}, or pass a directory or zip with both tables."
            )
        tables = [
            read_user_rows(_find_table(roots[input_path], "users"), options) for input_path in (path, *input_paths[2:])
        ]
        [subtask] = resolve_labels([Subtask(SUBTASK)], tables, options, notices)
        public_users, *hidden = (collect_users(table, notices) for table in tables)
        ids = [user.id for users in (public_users, *hidden) for user in users]
        if shared_ids := sorted({user.id for user in public_users} & set(ids[len(public_users) :])):
            raise InputError(
                f"Both tables have {format_count(len(shared_ids), 'user')}: {format_examples(shared_ids)}. "
                "Keep each in one."
            )
        edges = read_edges(_find_table(roots[input_paths[1]], "edges"), ids, options, notices)
    train, test = split_users(public_users, hidden[0] if hidden else [], options, notices)
    fields = {
        "title": options.title or path.resolve().stem[:200],
        "kind": "network",
        "labels": subtask.labels,
        "positive": subtask.positive,
        "splits": build_split_specs(test, options),
        "baselines": list_small_baselines("user-gcn"),
    }
    spec = parse_spec(fields, "These options do not define a valid task")
    page = build_task_page(spec, _INTRODUCTION, "a user's `id` and their `text`, with a post to a line")
    draft = BundleDraft(
        spec, page, test=test, train=train, input_paths=input_paths, resources=options.resources, notices=notices
    )
    return _write_network_bundle(draft, edges, output)


def _find_table(path: Path, role: str) -> Path:
    """Return the table for `role`, "users" or "edges", in the directory `path`, or `path` itself if it is a file."""
    if not path.is_dir():
        return path
    tables = [file for file in list_visible_files(path) if has_table_suffix(file)]
    matches = [file for file in tables if _TABLE_NAME_PATTERNS[role].search(file.stem)]
    if len(matches) != 1:
        table_names = format_examples([file.name for file in tables]) or "no tables"
        raise InputError(f"Expected one table named {role}.csv (or .tsv, .jsonl, .xlsx), and found {table_names}.")
    return matches[0]


def _write_network_bundle(draft: BundleDraft, edges: Edges, output: Path) -> PreparationReport:
    """Write the network bundle. The test split has all `edges`; train/ and smoke have no edge of a hidden user."""
    splits = assign_split_ids(draft, sample_smoke_users(draft.train, SMOKE_USER_COUNT))
    hidden = {user.id for user in draft.test}
    public = {edge: count for edge, count in edges.items() if hidden.isdisjoint(edge)}
    with build_user_bundle(draft, splits, output) as (bundle, report):
        lines = ({"id": user.id, "text": user.text, "label": user.label, "group": user.group} for user in draft.train)
        write_json_lines(bundle.train_dir / "train.jsonl", lines)
        write_json_lines(bundle.train_dir / EDGES_FILE, _build_edge_rows(public, {}))
        for name, users in splits.items():
            inputs, renamed = bundle.get_input_directory(name), {user.id: id_ for id_, user in users.items()}
            write_json_lines(inputs / ITEMS_FILE, ({"id": id_, "text": user.text} for id_, user in users.items()))
            write_json_lines(inputs / EDGES_FILE, _build_edge_rows(edges if name == "test" else public, renamed))
    return report


def _build_edge_rows(edges: Mapping[tuple[str, str], int], renamed: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    """Return the rows of edges.jsonl. They are sorted after renaming, since the input order may leak the label."""
    rows = sorted(
        (renamed.get(source, source), renamed.get(target, target), count) for (source, target), count in edges.items()
    )
    return ({"source": source, "target": target, "count": count} for source, target, count in rows)
