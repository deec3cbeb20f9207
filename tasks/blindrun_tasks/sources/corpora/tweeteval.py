"""TweetEval (Barbieri et al. 2020): texts and labels in separate files, aligned by line."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.core.messages import Message, OptionRef
from blindrun_tasks.core.normalisation import normalise_label
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.sources.assembly import assemble
from blindrun_tasks.sources.base.draft import PreparationReport
from blindrun_tasks.sources.base.importer import LINE_RELEASE_OPTIONS, Release, declare_importer
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.pipeline.corpus import Batch, Corpus, Subtask, get_label_key
from blindrun_tasks.sources.pipeline.file_discovery import list_files, open_release
from blindrun_tasks.sources.pipeline.lines import read_lines, strip_trailing_blank_lines

SUBTASK = "label"
_PART_BY_PREFIX = {"train": "train", "val": "dev", "test": "test"}
_ORIGINS = {"hate": "HatEval (Basile et al. 2019)", "offensive": "OLID (Zampieri et al. 2019)"}
RELEASE = Release(
    "https://raw.githubusercontent.com/cardiffnlp/tweeteval/4fbd22cd78421f05b1ecdb4fc5725bc7a7bd8f66",
    {
        "datasets/hate/mapping.txt": "3fc75504ffae64ddc82e13afb5790af7798cd3167d7d35790abe78b39b991896",
        "datasets/hate/test_labels.txt": "c14adca6b3627616a835c5ccea8a1cceb0235cd79417257f093eb0e16a69c62f",
        "datasets/hate/test_text.txt": "bc4762876a8dd8baa55c3cd7b03108e3231a5d691e80b8b1ef97c5be31b9da9a",
        "datasets/hate/train_labels.txt": "4e8fde025a453a25c94632794254131dedeac4e57228ad64157c41571cc88f71",
        "datasets/hate/train_text.txt": "6572bb3a42143128a5dfa99af8debeb0668e637c34b2d1e3140dac47316fe2c2",
        "datasets/hate/val_labels.txt": "5092badf1a0e70036ea6264bcd0b78afc07d0f4a512fa6af34c2c4973600656b",
        "datasets/hate/val_text.txt": "1ff78b1ed4c5ce43284b9eba32eb7d60c6d45d0d1b3b4d6df456ae01640764f1",
        "datasets/offensive/mapping.txt": "3e427f483dd5d5be21ae85dcf224c36b3d024af27999939fa0d438d695801c50",
        "datasets/offensive/test_labels.txt": "41d05a7aa0b01f5dafab21b95adb4f979cb4226c046ff315702774d10dac1605",
        "datasets/offensive/test_text.txt": "25b08c3333c26190f1023961c4508ec9aab24d4722b1a3ea7a6040724c120547",
        "datasets/offensive/train_labels.txt": "c0b7d6ebdaa4ebcf6fc557ef1e775d92eda160218a0e3b1dd48eb8234dc892a6",
        "datasets/offensive/train_text.txt": "78a7a32e38b10af7d8970b008bf17f661c8d0a90dad145fa0fa6a944669650db",
        "datasets/offensive/val_labels.txt": "ed2deb776bd1c52fb8221fadd3360e32d9dfe46842d78053528126e46363a258",
        "datasets/offensive/val_text.txt": "816f36d180c35f15a5104838cb73856a0bef42043482fe738f3481b06242a55c",
    },
)


@declare_importer("dataset", *LINE_RELEASE_OPTIONS, release=RELEASE)
def prepare_tweeteval(path: Path, output: Path, options: Options) -> PreparationReport:
    notices: list[str] = []
    name, labels, batches = read_tweeteval(path, options, notices)
    name = name or next((label for label in labels if label in _ORIGINS), "")
    origin = f" Its texts and labels are from {_ORIGINS[name]}, and many are offensive." if name in _ORIGINS else ""
    corpus = Corpus(
        f"TweetEval {name}".strip(),
        "Predict the label of each tweet.\n\n"
        "The corpus is part of "
        f"[TweetEval](https://github.com/cardiffnlp/tweeteval) by Barbieri et al. (2020).{origin} The original "
        "corpus's terms apply.",
        [Subtask(SUBTASK, labels)],
        public_labels=not (options.test and options.truth),
    )
    return assemble(corpus, batches, notices, path, output, options)


def read_tweeteval(
    path: Path, options: Options, notices: list[str], prefixes: Iterable[str] = _PART_BY_PREFIX
) -> tuple[str, tuple[str, ...], list[Batch]]:
    """Return the dataset's name ("" if unknown), its labels from mapping.txt, and the batches of `prefixes`."""
    with ExitStack() as stack:
        root = stack.enter_context(open_release(path))
        directory = _select_dataset_directory(root, path, options.dataset)
        files = {file.name.lower(): file for file in list_files(directory) if file.parent == directory}
        for name, release in (("test_text.txt", options.test), ("test_labels.txt", options.truth)):
            if release:
                files[name] = _find_release_file(
                    stack.enter_context(open_release(Path(release))), name, release, directory.name
                )
        # The stance datasets share their parent directory's mapping.
        mapping = files.get("mapping.txt") or (directory if directory == root else directory.parent) / "mapping.txt"
        names = _read_mapping(mapping, options) if mapping.is_file() else {}
        batches = []
        for prefix in prefixes:
            part = _PART_BY_PREFIX[prefix]
            texts, labels = files.get(f"{prefix}_text.txt"), files.get(f"{prefix}_labels.txt")
            if texts and part == "test" and options.test_share is not None:
                notices.append(
                    Message(t"Did not read {quote_value(texts.name)}, since {OptionRef('test-share')} was given.")
                )
            elif texts and labels:
                batches.append(Batch(part, _read_pair(texts, labels, names, options)))
                notices.append(
                    f"Read {format_count(len(batches[-1].table.rows), 'row')} from {quote_value(texts.name)}."
                )
            elif texts and part == "test" and not options.test:
                notices.append(
                    Message(
                        t"Skipped {quote_value(texts.name)}. To test on it, pass its labels with {OptionRef('truth')}."
                    )
                )
            elif texts or labels:
                raise InputError(f"{path} needs both {prefix}_text.txt and {prefix}_labels.txt. Add the other one.")
        name = directory.resolve().name if directory != root or path.is_dir() else ""
    return name, tuple(names.values()), batches


def _select_dataset_directory(root: Path, path: Path, dataset: str | None) -> Path:
    """Return the directory of `dataset` under `root`, or of the only dataset. Errors name `path`."""
    directories = [file.parent for file in list_files(root) if file.name.lower() == "train_text.txt" and file != root]
    if not directories:
        raise InputError(
            t"{path} has no train_text.txt. Pass TweetEval's directory or zip, or use {OptionRef('download')}."
        )
    matches = [
        directory
        for directory in directories
        if not dataset or directory.resolve().name.lower() == dataset.strip().lower()
    ]
    if len(matches) != 1:
        names = format_examples([directory.resolve().name for directory in directories], 20)
        raise InputError(
            t"{path} has the datasets {names}. Choose one with {OptionRef('dataset')}, or pass its directory."
        )
    return matches[0]


def _find_release_file(root: Path, name: str, release: Path, dataset: str) -> Path:
    """Return the only file under `root`, or else the one called `name`, preferring that of `dataset`."""
    files = list_files(root)
    matches = [file for file in files if file.name.lower() == name]
    for candidates in (files, matches, [file for file in matches if file.parent.name == dataset]):
        if len(candidates) == 1:
            return candidates[0]
    raise InputError(f"{release} must contain one {name}. Pass the file's path.")


def _read_mapping(path: Path, options: Options) -> dict[str, str]:
    names = {}
    for line_number, line in enumerate(read_lines(path, options), 1):
        cells = [cell.strip() for cell in (line.split("\t") if "\t" in line else line.split(maxsplit=1))]
        if any(cells):
            if len(cells) < 2 or not cells[1] or normalise_label(cells[0]) in names:
                raise InputError(f"Line {line_number} of mapping.txt needs a unique number, a tab and a label's name.")
            names[normalise_label(cells[0])] = cells[1]
    return names


def _read_pair(texts_file: Path, labels_file: Path, names: dict[str, str], options: Options) -> Table:
    labels = strip_trailing_blank_lines(read_lines(labels_file, options))
    texts = strip_trailing_blank_lines(read_lines(texts_file, options), min_count=len(labels))
    if len(texts) != len(labels):
        raise InputError(
            f"{quote_value(texts_file.name)} has {format_count(len(texts), 'line')} and "
            f"{quote_value(labels_file.name)} has {len(labels):,}. They are aligned by line, and blank texts count, "
            "so restore the original files."
        )
    columns = {"text": texts, get_label_key(SUBTASK): [names.get(normalise_label(label), label) for label in labels]}
    return Table(labels_file.name, columns, list(range(1, len(labels) + 1)))
