"""XHate-999 (Glavaš, Karan and Vulić 2020) as a few-shot, cross-lingual task."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import ftfy.bad_codecs  # noqa: F401  (registers utf-8-variants, which reads the corpus's CESU-8 emoji)

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.core.messages import OptionRef
from blindrun_tasks.data.truth import encode_labels
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import list_visible_files, open_unpacked
from blindrun_tasks.formats.tables import Column, TableSchema, read_table
from blindrun_tasks.sources.base.draft import Item, PreparationReport
from blindrun_tasks.sources.base.group_sampling import assign_groups, group_items
from blindrun_tasks.sources.base.importer import Release, declare_importer
from blindrun_tasks.sources.base.options import Options, select_languages, select_values, split_option_values
from blindrun_tasks.sources.corpora.cross_lingual import LABELS, build_few_shot_draft
from blindrun_tasks.sources.writers.writer import write_bundle
from blindrun_tasks.spec import TrackSpec
from blindrun_tasks.spec.bundle_layout import MAX_BUNDLE_BYTES, MAX_BUNDLE_FILES

_FILE_NAME = re.compile(r"XHate999-([a-z]{2,3})-([a-z0-9]+)(?:-(train|dev|test))?\.(?:txt|tsv|csv)", re.IGNORECASE)
_SCHEMA = TableSchema(
    [Column("text", ("text", "translation")), Column("label")], encoding="utf-8-variants", errors="replace"
)
_INTRODUCTION = """
Classify comments as abusive (`1`) or not (`0`) across languages and domains. Training data is English, and
`shots.jsonl`, if there is one, holds a few labelled test texts in every language. A text and its translations are
all shots or all test items.

**These test labels are public**, so a blind run cannot prove that a system never saw them. The texts are offensive.

The corpus is [XHate-999](https://github.com/codogogo/xhate) by Glavaš, Karan and Vulić (2020), built on data from
Gao and Huang (2017), Kumar et al. (2018) and Wulczyn et al. (2017).
"""
RELEASE = Release(
    "https://raw.githubusercontent.com/codogogo/xhate/a7e4fb4fb161f715bb1b5cfa567a6e44c8441268",
    {
        "dev/XHate999-EN-Gao-dev.txt": "223d9fcfd6aca7d852bbe5038cfe4bb7370c7971251ea78d043341ef2a56c6c6",
        "dev/XHate999-EN-Trac-dev.txt": "d09484c7a2a50a0eae6e527a531ee22eeca9f26d10d605d9adeca2697c23f603",
        "test/de/XHate999-DE-Gao.txt": "e373a30d5bb1f4ff222df3b782598e2f9a2f419790e661976c5dd7f00f57e2f9",
        "test/de/XHate999-DE-Trac.txt": "85319319325fbc29d40960aa8e3c7302c914b1631b23013a66d9d8518d2dc8ec",
        "test/de/XHate999-DE-Wul.txt": "1168ad3c9f314c8ad9ebc54ff490c0d8d45675716ee62457b1acac6eab9b89db",
        "test/en/XHate999-EN-Gao-test.txt": "ffc34484866e65c0a9dfeebef17a12afc0055aa90c24ec006a2f55c145d96f2e",
        "test/en/XHate999-EN-Trac-test.txt": "1a55ce342e45ab5af0eb4d6381427b076b05967aed0ac3f56657e78dc39c3b62",
        "test/en/XHate999-EN-Wul-test.txt": "9e30ca4962ece3a2b5d70c9e4e07a36f51b7b6708cb6bb09dfb5b1402f16a44f",
        "test/hr/XHate999-HR-Gao.txt": "f580923e9f5a96c4badcec481817adb3cc96434617650ce756a9290f3d517eee",
        "test/hr/XHate999-HR-TRAC.txt": "b15254980c65267830e562ea8452ea284a3d2491d5fa70db62907c8020593615",
        "test/hr/XHate999-HR-Wul.txt": "fb50af18e8cd4adc92970c43da6f4ce6710a9fb7e7e95ba8ee1cf004f2ab74b7",
        "test/ru/XHate999-RU-Gao.txt": "e03a99fb25bcefaa40bb15cfdcff5320d8b091e58e928db5d591d046b20f8248",
        "test/ru/XHate999-RU-Trac.txt": "e6a70c544389ac9aac13058b369c77724ed35e93b00c0413bcbc787dc641c34a",
        "test/ru/XHate999-RU-Wul.txt": "db945313cc1cb0b5ab50fb59699b332121b2f53fd0eba1545567e9cf070c4d7b",
        "test/sq/XHate999-SQ-Gao.txt": "21f76ee9cf1bb8f6747da140e631832b8dff9a8458040aed6c81e88acc17e93a",
        "test/sq/XHate999-SQ-Trac.txt": "dcd9e01fa377acb82b3f86bef04cb0fd4ee5c4b7f0be6cc78ab92895611e26ce",
        "test/sq/XHate999-SQ-Wul.txt": "7042a7a126c782b80675e6a023c4114a2bf4a6b9072c6918a82e8e93bbc8dce3",
        "test/tr/XHate999-TR-Gao.txt": "f057cdee7fb793295e2d67c91dc31a6deade8147f492e99dee232628009added",
        "test/tr/XHate999-TR-Trac.txt": "541a4873fbc15bc7b5bbe32aa8026e0a04b918d22fa1d25db422d90238517b2e",
        "test/tr/XHate999-TR-Wul.txt": "59b87d167d426978f6b81eeea495526e6dd382c1c6a9bf60995229998583b221",
        "train/XHate999-EN-Gao-train.txt": "98892e6a6c55e723382b6144109e5ca357d4dafe3838ccfbcd1b79c2dee2ee8a",
        "train/XHate999-EN-Trac-train.txt": "0223b880f007f40bd09b21615e35c7d32d92ac875fa16f7183cfe8f08854db80",
    },
)


class CorpusFile(NamedTuple):
    part: str
    domain: str
    lang: str


@declare_importer("shots", "domains", "languages", "seed", "title", release=RELEASE)
def prepare_xhate999(path: Path, output: Path, options: Options) -> PreparationReport:
    parts: dict[str, list[Item]] = {"train": [], "dev": [], "test": []}
    notices: list[str] = []
    with open_unpacked(Path(path), max_bytes=MAX_BUNDLE_BYTES, max_files=MAX_BUNDLE_FILES) as directory:
        files = find_files(directory)
        if not any(file.part == "test" for file in files):
            raise InputError(
                t"{path} has no XHate-999 test files, such as test/de/XHate999-DE-Gao.txt. Pass the corpus's directory "
                t"or zip, or fetch it with {OptionRef('download')}."
            )
        skipped_names = [
            file_path.name
            for file_path in list_visible_files(directory)
            if "xhate999-" in file_path.name.lower() and file_path not in files.values()
        ]
        notices += [f"Did not read {format_examples(skipped_names)}: unrecognised file name."] if skipped_names else []
        for file in _select_files(sorted(files), options):
            parts[file.part] += _read_items(files[file], file, notices)
    notices += _check_parallel(parts["test"])
    for name in ("train", "dev"):
        assign_groups(parts[name], name)
    if untrained_domains := sorted(
        {item.fields["domain"] for item in parts["test"]} - {item.fields["domain"] for item in parts["train"]}
    ):
        notices.append(f"This copy has no training file for {format_examples(untrained_domains)}.")
    draft = build_few_shot_draft(
        options.title or "XHate-999",
        _INTRODUCTION,
        parts,
        shots=options.shots,
        seed=options.seed,
        resources=options.resources,
        is_xhate=True,
    )
    draft.input_paths, draft.notices = [Path(path)], notices
    return write_bundle(draft, output)


def find_files(directory: Path) -> dict[CorpusFile, Path]:
    """Return the corpus's files under `directory`, by the part, domain and language in their names."""
    files: dict[CorpusFile, Path] = {}
    for path in list_visible_files(directory):
        if name := _FILE_NAME.fullmatch(path.name):
            part = name[3] or (path.parent.name if path.parent.name in ("train", "dev") else "test")
            file = CorpusFile(part.lower(), name[2].capitalize(), name[1].lower())
            if files.setdefault(file, path) != path:
                duplicates = " and ".join(
                    repr(str(duplicate.relative_to(directory))) for duplicate in (files[file], path)
                )
                raise InputError(f"{duplicates} are the same part of the corpus. Keep one.")
    return files


def _select_files(files: list[CorpusFile], options: Options) -> list[CorpusFile]:
    """Return the `files` that --domains and --languages select. Languages filter only the test files."""
    tests = [file for file in files if file.part == "test"]
    requested_domains = [name.capitalize() for name in split_option_values(options.domains)]
    domains = select_values("domain", requested_domains, {file.domain for file in tests})
    languages = select_languages(options, {file.lang for file in tests})
    return [
        file
        for file in files
        if (not requested_domains or file.domain in domains) and (file.lang in languages or file.part != "test")
    ]


def _read_items(path: Path, file: CorpusFile, notices: list[str]) -> list[Item]:
    table = read_table(path, _SCHEMA)
    labels = encode_labels(table, TrackSpec.model_validate({"name": "main", "labels": LABELS})).tolist()
    notices += table.warnings
    if replacement_count := sum(text.count("\N{REPLACEMENT CHARACTER}") for text in table.columns["text"]):
        notices.append(
            f"{quote_value(path.name)}: replaced {format_count(replacement_count, 'undecodable byte')} with U+FFFD."
        )
    fields = {"lang": file.lang, "domain": file.domain}
    return [
        Item(text.strip(), LABELS[label], f"{file.domain}-{row}" if file.part == "test" else "", fields=fields)
        for row, (text, label) in enumerate(zip(table.columns["text"], labels, strict=True), 1)
    ]


def _check_parallel(items: list[Item]) -> list[str]:
    """Check that row n is the same text in every language, and return notices for a few differing labels.

    Otherwise a shot in one language would leak a test label in another.
    """
    rows: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for item in items:
        rows[item.fields["domain"]][item.fields["lang"]] += 1
    for domain, counts in rows.items():
        if len(set(counts.values())) > 1:
            count_list = ", ".join(f"{lang} {count}" for lang, count in counts.items())
            raise InputError(
                f"The {domain} files must be row-by-row translations, but their lengths differ: {count_list}."
            )
    groups = group_items(items)
    differing = [name for name, members in groups.items() if len({member.label for member in members}) > 1]
    message = (
        f"The languages disagree on the label of {format_count(len(differing), 'row')}: {format_examples(differing)}."
    )
    if len(differing) > len(groups) / 50:
        raise InputError(f"{message} Restore the files' original order of rows.")
    return [message] if differing else []
