"""The directory layout of a task bundle: its file names, size limits and paths."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.errors import InputError
from blindrun_tasks.spec import TaskSpec
from blindrun_tasks.spec.hosting import Hosting, read_hosting

MAX_BUNDLE_BYTES = 20 << 30
MAX_BUNDLE_FILES = 200_000
MAX_README_BYTES = 1 << 20
TRUTH_FILE = "truth.jsonl"
TRUTH_DIRECTORY = "truth"
SEED_FILE = "seed.txt"
SUBGROUPS_FILE = "subgroups.jsonl"
READING_FILE = "reading.yaml"
ITEMS_FILE = "items.jsonl"
ITEM_IDS_FILE = "item_ids.jsonl"  # in the truth directory of an evaluator with `per_item`
FINGERPRINT_FILE = ".prepared"


@dataclass(frozen=True)
class TrainingSummary:
    """What the leak checks need of a bundle's training files."""

    texts: set[str]  # normalised, including those of context fields
    groups: set[str]


@dataclass(frozen=True)
class Bundle:
    root: Path
    spec: TaskSpec
    readme: str
    # Only the writer of a bundle sets these, so that its check need not derive them from the files again.
    training_summary: TrainingSummary | None = None
    has_random_ids: bool = False  # the splits' ids come from a keyed hash, so they cannot leak labels

    @cached_property
    def hosting(self) -> Hosting:
        """The contents of hosting.yaml, which are read on first use. Raise InputError if they are invalid."""
        return read_hosting(self.root)

    @property
    def train_dir(self) -> Path:
        return self.root / "train"

    def split_dir(self, split: str) -> Path:
        if split not in self.spec.splits:
            raise InputError(
                f"The bundle has no split {quote_value(split)}. Choose from {format_examples(self.spec.splits)}."
            )
        return self.root / "splits" / split

    def get_input_directory(self, split: str) -> Path:
        return self.split_dir(split) / "input"

    def get_truth_path(self, split: str) -> Path:
        """Return the path of the truth of `split`: truth.jsonl, or a directory that only the evaluator reads."""
        return self.split_dir(split) / (TRUTH_DIRECTORY if self.spec.evaluator else TRUTH_FILE)
