"""The network kind: classification of users, whose inputs also have the retweets between them as edges.jsonl."""

from collections.abc import Mapping
from pathlib import Path

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.data.truth import Truth
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Column, TableSchema, read_table
from blindrun_tasks.formats.tables.json_lines import iter_input_chunks
from blindrun_tasks.kinds.classification import check_format, score_predictions
from blindrun_tasks.spec.bundle_layout import Bundle
from blindrun_tasks.validation import items
from blindrun_tasks.validation.label_leaks import CERTAIN_Z_SCORE, has_order_leak

__all__ = ["EDGES_FILE", "check_data", "check_format", "score_predictions"]

EDGES_FILE = "edges.jsonl"
_EDGE_TYPES = {"source": str, "target": str, "count": int}

Edge = tuple[str, str]


def check_data(bundle: Bundle, truths: Mapping[str, Truth]) -> list[str]:
    warnings = items.check_data(bundle, truths, inputs=[EDGES_FILE])
    users = {
        split: {user for track in truth.tracks.values() for user in track.id_index} for split, truth in truths.items()
    }
    public_users = _read_training_users(bundle.train_dir) | users["smoke"]
    if (bundle.train_dir / EDGES_FILE).is_file():
        public_users.update(*_read_edges(bundle.train_dir / EDGES_FILE))
    for split in sorted(truths, key=lambda name: name != "smoke"):
        try:
            edges = _read_edges(bundle.get_input_directory(split) / EDGES_FILE)
            if split == "smoke":
                public_users.update(*edges)
            elif not bundle.spec.splits[split].public_labels:
                _reject_leaks(edges, truths[split], users[split] & public_users)
        except InputError as error:
            raise InputError(t"In the split {quote_value(split)}: {error}") from None
        if all(map(users[split].isdisjoint, edges)):
            warnings.append(f"No edge involves a user of the split {quote_value(split)}.")
    return warnings


def _read_training_users(directory: Path) -> set[str]:
    paths = [directory / name for name in items.TRAINING_FILES]
    tables = (read_table(path, TableSchema([Column("id")])) for path in paths if path.is_file() and path.stat().st_size)
    return {user for table in tables for user in table.get_required_cells("id")}


def _read_edges(path: Path) -> list[Edge]:
    """Return the edges in `path`. Raise InputError for any extra field, since it could be a label."""
    if not path.is_file():
        raise InputError(f"input/{EDGES_FILE} is missing. A network with no edges has an empty one.")
    edges = []
    for line_numbers, records in iter_input_chunks(path):
        for line_number, record in zip(line_numbers, records, strict=True):
            if {name: type(value) for name, value in record.items()} != _EDGE_TYPES or record["count"] < 1:
                raise InputError(
                    f"Line {line_number} of {EDGES_FILE} needs a 'source' and a 'target', both strings, "
                    "a 'count' of at least 1, and nothing else."
                )
            edges.append((record["source"], record["target"]))
    return edges


def _reject_leaks(edges: list[Edge], truth: Truth, public_users: set[str]) -> None:
    """Raise InputError if a hidden split has `public_users`, or if the order of its `edges` leaks labels."""
    if public_users:
        raise InputError(
            f"train/ or the smoke split names {format_count(len(public_users), 'user')} of this split: "
            f"{format_examples(sorted(public_users))}. Keep them and their edges out of the public data."
        )
    sources = list(dict.fromkeys(source for source, _ in edges))
    for track in truth.tracks.values() if sources != sorted(sources) else ():
        if has_order_leak(
            [int(track.label[track.id_index[user]]) for user in sources if user in track.id_index], CERTAIN_Z_SCORE
        ):
            raise InputError(f"The order of {EDGES_FILE} leaks labels. Sort its lines by source.")
