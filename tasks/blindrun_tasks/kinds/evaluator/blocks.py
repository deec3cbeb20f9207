"""The jackknife's blocks of a split, and the plan from which the sandbox builds the data without each of them.

A plan has the file `blocks`, which lists the block numbers, and the directories `truth` and `run`. Each can hold:
- `files`: for each file to filter, a line with `json` or `text`, and a line with its relative path;
- `tagged/<index>`: that file, with each line prefixed by its block number and a colon, or by only a colon;
- `remove/<block>`: the relative paths of the files that are items of that block.
`blindrun_runners.sandbox.jackknife` executes it. It has one copy of the data, however many blocks there are.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.errors import InputError, PredictionError
from blindrun_tasks.formats.archives import list_visible_files
from blindrun_tasks.kinds.evaluator.records import ItemFile, normalise_item_id, read_item_files
from blindrun_tasks.spec.bundle_layout import SEED_FILE, TRUTH_DIRECTORY
from blindrun_tasks.spec.evaluator import JackknifeSpec
from blindrun_tasks.statistics.intervals import MIN_GROUPS
from blindrun_tasks.statistics.jackknife import MAX_BLOCKS

type _RecordBlocks = Sequence[int | None]  # each record's block, or None if every subset has it


@dataclass(frozen=True)
class Blocks:
    """The partition of a split's groups. It depends only on the truth and the seed, so all runs share it."""

    spec: JackknifeSpec
    seed: bytes
    files: list[ItemFile]  # of the truth
    block_by_id: dict[str, int]
    group_count: int

    @property
    def block_count(self) -> int:
        """The number of evaluations on subsets, which is 0 if there are too few groups for an interval."""
        return min(self.group_count, MAX_BLOCKS) if self.group_count >= MIN_GROUPS else 0

    @cached_property
    def _block_by_key(self) -> dict[str, int]:
        return {normalise_item_id(item_id): block for item_id, block in self.block_by_id.items()}

    def find_block(self, item_id: str) -> int | None:
        """Return the block of `item_id`, or None if the truth has no such item."""
        block = self.block_by_id.get(item_id)
        return self._block_by_key.get(normalise_item_id(item_id)) if block is None else block

    def get_truth_blocks(self, file: ItemFile) -> _RecordBlocks:
        return [None if record.item_id is None else self.block_by_id[record.item_id] for record in file.records]


def read_seed(split_directory: Path) -> bytes:
    """Return the digest of seed.txt or, without one, of the truth's files, which are as secret and as stable."""
    seed_path, digest = split_directory / SEED_FILE, hashlib.sha256()
    for path in [seed_path] if seed_path.is_file() else list_visible_files(split_directory / TRUTH_DIRECTORY):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.digest()


def load_blocks(spec: JackknifeSpec, split_directory: Path) -> Blocks:
    """Return the blocks of the split in `split_directory`. Raise InputError if its truth does not match `spec`."""
    files = read_item_files(split_directory / TRUTH_DIRECTORY, spec.truth, spec.truth.group)
    group_by_id: dict[str, str] = {}
    for file in files:
        item_indices = [index for index, record in enumerate(file.records) if record.item_id is not None]
        for position, index in enumerate(item_indices, 1):
            if spec.truth.by == "line":
                file.records[index] = file.records[index]._replace(item_id=str(position))
            _, item_id, group = file.records[index]
            if not item_id:
                raise InputError(f"Item {position:,} of {quote_value(file.name)} has no id.")
            group_key = f"group {group}" if group else f"item {item_id}"
            if group_by_id.setdefault(item_id, group_key) != group_key:
                raise InputError(f"The item {quote_value(item_id)} is in more than one group.")
    if not group_by_id:
        raise InputError(f"There are no items in {format_examples([file.name for file in files])}.")
    seed = read_seed(split_directory)
    groups = sorted(set(group_by_id.values()), key=lambda group: _hash_name(group, seed))
    block_by_group = {group: rank % MAX_BLOCKS for rank, group in enumerate(groups)}
    block_by_id = {item_id: block_by_group[group] for item_id, group in group_by_id.items()}
    return Blocks(spec, seed, files, block_by_id, len(groups))


def read_prediction_files(spec: JackknifeSpec, directory: Path) -> list[ItemFile]:
    """Return the item files in `directory`. Raise PredictionError, which depends on no truth, for a malformed one."""
    try:
        return read_item_files(directory, spec.predictions)
    except InputError as error:
        raise PredictionError(str(error)) from None


def write_plan(blocks: Blocks, predictions_directory: Path, plan_directory: Path) -> None:
    """Write the plan for the files in `predictions_directory`. Raise PredictionError if they cannot be subsetted."""
    spec, files = blocks.spec, read_prediction_files(blocks.spec, predictions_directory)
    if spec.predictions.by == "line":
        run_blocks = [_match_positions(blocks, file) for file in files]
    else:
        item_ids = [record.item_id for file in files for record in file.records if record.item_id is not None]
        if all(blocks.find_block(item_id) is None for item_id in item_ids):
            raise PredictionError(f"No id is an item of this split; got {format_examples(item_ids) or 'no id'}.")
        run_blocks = [_match_ids(blocks, file) for file in files]
    truth_blocks = list(map(blocks.get_truth_blocks, blocks.files))
    _write_subsets(plan_directory / "truth", blocks.files, truth_blocks, is_by_file=spec.truth.by == "file")
    _write_subsets(plan_directory / "run", files, run_blocks, is_by_file=spec.predictions.by == "file")
    _write_text(plan_directory / "blocks", "".join(f"{block}\n" for block in range(blocks.block_count)))


def _hash_name(name: str, seed: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(errors="surrogatepass"), key=seed, digest_size=16).digest())


def _match_ids(blocks: Blocks, file: ItemFile) -> _RecordBlocks:
    """Return the block of each record of `file` by its id.

    An unknown id gets a random block, since the evaluator may count it as a false positive. In a table's first line it
    gets none, since that may be a header.
    """

    def get_block(index: int, item_id: str) -> int | None:
        block = blocks.find_block(item_id)
        if block is None and (index or blocks.spec.predictions.by == "file"):
            return _hash_name(item_id, blocks.seed) % max(blocks.block_count, 1)
        return block

    return [
        None if record.item_id is None else get_block(index, record.item_id)
        for index, record in enumerate(file.records)
    ]


def _match_positions(blocks: Blocks, file: ItemFile) -> _RecordBlocks:
    """Return the block of each record of `file` from a truth file with as many items, of the same name if possible."""
    start = int(file.is_json_document or blocks.spec.predictions.header)
    body = file.records[start : len(file.records) - file.is_json_document]
    item_count = sum(record.item_id is not None for record in body)
    # Blank lines among the items of a JSON Lines file are no items, but trailing ones of a text file can be.
    last_index = max((index for index, record in enumerate(body) if record.item_id is not None), default=-1)
    indices = [start + index for index, record in enumerate(body) if record.item_id is not None or index > last_index]
    stem, expected_counts = PurePosixPath(file.name).stem, []
    for truth_file in sorted(blocks.files, key=lambda truth_file: PurePosixPath(truth_file.name).stem != stem):
        item_blocks = [block for block in blocks.get_truth_blocks(truth_file) if block is not None]
        if len(item_blocks) <= len(indices) and item_count <= len(item_blocks) + _count_trailing_lines(truth_file):
            block_by_index = dict(zip(indices, item_blocks, strict=False))
            return [block_by_index.get(index) for index in range(len(file.records))]
        expected_counts.append(len(item_blocks))
    expected = " or ".join(f"{count:,}" for count in sorted(set(expected_counts))[:5])
    raise PredictionError(
        f"{quote_value(file.name)} has {format_count(item_count, 'item')}; expected {expected}, in the inputs' order."
    )


def _count_trailing_lines(file: ItemFile) -> int:
    """Return the number of blank lines at the end of `file`."""
    return next((count for count, record in enumerate(reversed(file.records)) if record.text.strip()), 0)


def _write_subsets(
    directory: Path, files: list[ItemFile], record_blocks: list[_RecordBlocks], *, is_by_file: bool
) -> None:
    names_by_block: dict[int | None, list[str]] = defaultdict(list)
    listing = []
    for index, (file, blocks) in enumerate(zip(files, record_blocks, strict=True)):
        if is_by_file:
            names_by_block[blocks[0]].append(f"./{file.name}\n")
            continue
        listing.append(f"{'json' if file.is_json_document else 'text'}\n{file.name}\n")
        tagged_records = (
            re.sub(r"(?m)^(?!\Z)", ":" if block is None else f"{block}:", record.text)
            for record, block in zip(file.records, blocks, strict=True)
        )
        _write_text(directory / "tagged" / str(index), "".join(tagged_records))
    _write_text(directory / "files", "".join(listing))
    for block, names in names_by_block.items():
        _write_text(directory / "remove" / str(block), "".join(names))


def _write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(errors="surrogateescape"))
