"""HaSpeeDe, EVALITA's hate speech tasks in Italian: 2018 and 2023."""

import re
from itertools import product
from pathlib import Path

from blindrun_tasks.core.formatting import format_count, quote_value
from blindrun_tasks.core.normalisation import normalise_label
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import is_workbook
from blindrun_tasks.formats.tables import Column, Table, TableSchema, read_table
from blindrun_tasks.sources.assembly import assemble
from blindrun_tasks.sources.base.draft import PreparationReport, Track
from blindrun_tasks.sources.base.importer import LINE_RELEASE_OPTIONS, RELEASE_OPTIONS, declare_importer
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.pipeline.corpus import Corpus, CorpusSchema, Subtask, get_field_key, get_label_key
from blindrun_tasks.sources.pipeline.file_discovery import NamingConvention, open_named_files
from blindrun_tasks.sources.pipeline.lines import read_lines
from blindrun_tasks.sources.pipeline.readers import create_table_reader, read_batches, validate_encoding

_HATE = Subtask("label", ("0", "1"), "1")
_LABEL = get_label_key(_HATE.name)
_TASK = "Classify Italian posts as hate speech or not. The texts are offensive.\n\n"
_PLATFORMS = {"FB": "Facebook", "TW": "Twitter"}

_NAMING_2018 = NamingConvention("named like haspeede_FB-train.tsv", {"FB": "fb|facebook", "TW": "tw|twitter"})
_CORPUS_2018 = Corpus(
    "HaSpeeDe 2018",
    f"{_TASK}The corpus is from HaSpeeDe at EVALITA 2018 (Bosco et al. 2018).",
    [_HATE],
    [
        Track(
            trained if trained == tested else f"{trained}-to-{tested}",
            _HATE.name,
            title=f"Trained on {_PLATFORMS[trained]}, tested on {_PLATFORMS[tested]}",
            training_subset=trained,
            test_subset=tested,
        )
        for trained, tested in sorted(product(_PLATFORMS, repeat=2), key=lambda pair: pair[0] != pair[1])
    ],
    subset_field="platform",
)

_NAMING_3 = NamingConvention("training_textual.csv, test_textual.csv and gold_textual.csv", unrelated="contextual")
_SCHEMA_3 = CorpusSchema(("anonymized_text",), {_HATE.name: ("label",)}, ("anonymized_tweet_id",), fields=["dataset"])


@declare_importer(*LINE_RELEASE_OPTIONS)
def prepare_haspeede2018(path: Path, output: Path, options: Options) -> PreparationReport:
    with open_named_files(path, options, _NAMING_2018) as files:
        batches = read_batches(files, lambda file, part, _: _read_unquoted(file, part, options), options)
    return assemble(_CORPUS_2018, batches, files.notices, path, output, options)


@declare_importer(*RELEASE_OPTIONS)
def prepare_haspeede3(path: Path, output: Path, options: Options) -> PreparationReport:
    """Write one track with a slice for each domain, since the campaign's prediction files name no track."""
    with open_named_files(path, options, _NAMING_3) as files:
        batches = read_batches(files, create_table_reader(_SCHEMA_3, options), options)
    fields = [name for name in _SCHEMA_3.fields if batches and get_field_key(name) in batches[-1].table.columns]
    introduction = f"{_TASK}The corpus is from HaSpeeDe 3 at EVALITA 2023 (Lai et al. 2023)."
    corpus = Corpus("HaSpeeDe 3", introduction, [_HATE], public_fields=fields, slices=fields, id_column=_SCHEMA_3.id[0])
    return assemble(corpus, batches, files.notices, path, output, options)


def _read_unquoted(path: Path, part: str, options: Options) -> Table:
    """Read tab-separated lines of id, text and label. A test set may lack the label, and its truth the text."""
    lines = [] if is_workbook(path) else read_lines(path, options)
    rows = {number: line.rstrip().split("\t") for number, line in enumerate(lines, 1) if line.strip()}
    if sum("\t" in line for line in lines) <= len(rows) / 2 or _has_csv_quoting(list(rows.values())):
        return _read_resaved(path, part, options)
    first_data_line = next((number for number, cells in rows.items() if _is_data(cells)), 0)
    skipped_lines = [number for number in rows if number < first_data_line]
    rows = {number: cells for number, cells in rows.items() if number >= first_data_line}
    is_labelled = (
        sum(len(cells) > 2 and normalise_label(cells[-1]) in _HATE.labels for cells in rows.values()) > len(rows) / 2
    )
    keys = ["id", "text", _LABEL]
    if part == "test" and not is_labelled:
        keys.remove(_LABEL)
    elif part == "truth" and max(map(len, rows.values())) == 2:
        keys.remove("text")
    table = Table(path.name, {key: [] for key in keys}, list(rows))
    short_rows = (index for index, cells in enumerate(rows.values()) if len(cells) < len(keys) and _LABEL in keys)
    table.reject_rows(short_rows, "too few cells", "Each line holds an id, a text and a label, with tabs between them.")
    for identifier, *rest in rows.values():
        label = [rest.pop()] if _LABEL in keys else []
        for key, cell in zip(keys, [identifier, *["\t".join(rest)] * ("text" in keys), *label], strict=True):
            table.columns[key].append(cell)
    if skipped_lines:
        table.warnings.append(
            f"{quote_value(path.name)}: skipped {format_count(len(skipped_lines), 'row')} above the data."
        )
    return table


def _is_data(cells: list[str]) -> bool:
    """Return whether `cells` is a data row, and not a title or a header."""
    return bool(re.fullmatch(r"\S*\d", cells[0].strip())) or (
        len(cells) > 1 and normalise_label(cells[-1]) in _HATE.labels
    )


def _has_csv_quoting(rows: list[list[str]]) -> bool:
    """Return whether a spreadsheet quoted `rows`.

    If so, every quote is in a quoted cell, and one is doubled or around an id.
    """
    cells = [cell for row in rows for cell in row if '"' in cell]
    has_evidence = any('""' in cell[1:-1] for cell in cells) or all(row[0].startswith('"') for row in rows)
    return has_evidence and all(re.fullmatch(r'"(?:[^"]|"")*+"', cell) for cell in cells)


def _read_resaved(path: Path, part: str, options: Options) -> Table:
    """Read a file that a spreadsheet has saved, as an ordinary table."""
    columns = [Column("id"), Column("text", required=part != "truth"), Column(_LABEL, ("label",), part != "test")]
    try:
        return read_table(
            path, TableSchema(columns, ("id", "text", "label"), encoding=validate_encoding(options.encoding))
        )
    except InputError as error:
        raise InputError(
            t"{error} HaSpeeDe's original files have an id, a text and a label, with tabs between."
        ) from None
