"""A split's subgroups.jsonl: one line for each subgroup, with `name`, `ids` and optionally `min_class_size`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables.json_lines import iter_json_chunks
from blindrun_tasks.formats.tables.text import open_table_text
from blindrun_tasks.spec.bundle_layout import SUBGROUPS_FILE

MAX_SUBGROUPS = 500
MAX_CLASS_SIZE = 999_999_999


class SubgroupRecord(NamedTuple):
    ids: list[str]
    min_class_size: int  # the positive items, and the negative items, that it needs to count in the summary metrics


def read_subgroups(split_dir: Path) -> dict[str, SubgroupRecord]:
    """Return the records of the subgroups.jsonl in `split_dir`, by name."""
    path = split_dir / SUBGROUPS_FILE
    if not path.is_file():
        raise InputError(f"{SUBGROUPS_FILE} is missing. Create the task with `blindrun prepare bias`.")
    subgroups: dict[str, SubgroupRecord] = {}
    with open_table_text(path) as file:
        for line_numbers, records in iter_json_chunks(path.name, file):
            for line_number, record in zip(line_numbers, records, strict=True):
                name, ids = record.get("name"), record.get("ids")
                if not (isinstance(name, str) and "=" in name and name not in subgroups and isinstance(ids, list)):
                    raise InputError(
                        f"Line {line_number} of {SUBGROUPS_FILE} needs a unique 'name', such as 'keyword=word', "
                        "and a list of 'ids'."
                    )
                min_class_size = str(record.get("min_class_size", 0)).removesuffix(".0")
                if not re.fullmatch("[0-9]{1,9}", min_class_size):
                    raise InputError(
                        f"Line {line_number} of {SUBGROUPS_FILE}: 'min_class_size' must be an integer from 0 to "
                        f"{MAX_CLASS_SIZE:,}; got {quote_value(min_class_size)}."
                    )
                subgroups[name] = SubgroupRecord(list(dict.fromkeys(map(str, ids))), int(min_class_size))
            if len(subgroups) > MAX_SUBGROUPS:
                raise InputError(f"{SUBGROUPS_FILE} has too many subgroups: the maximum is {MAX_SUBGROUPS}.")
    return subgroups


def locate_subgroups(
    subgroups: Mapping[str, SubgroupRecord], id_indexes: Mapping[str, Mapping[str, int]]
) -> dict[str, dict[str, np.ndarray]]:
    """Return the item indices of each subgroup in each track. `id_indexes` maps track names to id indexes."""
    unknown_ids = {item_id for ids, _ in subgroups.values() for item_id in ids}
    for id_index in id_indexes.values():
        unknown_ids = {item_id for item_id in unknown_ids if item_id not in id_index}
    if unknown_ids:
        raise InputError(
            f"{SUBGROUPS_FILE} has {format_count(len(unknown_ids), 'id')} that the truth lacks: "
            f"{format_examples(sorted(unknown_ids))}. Run `blindrun prepare bias` again."
        )
    return {
        track: {
            name: np.array([id_index[item_id] for item_id in ids if item_id in id_index], int)
            for name, (ids, _) in subgroups.items()
        }
        for track, id_index in id_indexes.items()
    }
