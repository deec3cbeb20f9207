"""OLID (Zampieri et al. 2019): three nested subtasks, each with a separate test file."""

from pathlib import Path

from blindrun_tasks.core.normalisation import normalise_id, normalise_text
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.sources.assembly import assemble
from blindrun_tasks.sources.base.draft import PreparationReport, Track
from blindrun_tasks.sources.base.importer import RELEASE_OPTIONS, declare_importer
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.pipeline.corpus import Batch, Corpus, CorpusSchema, Subtask, get_label_key
from blindrun_tasks.sources.pipeline.file_discovery import NamingConvention, open_named_files
from blindrun_tasks.sources.pipeline.readers import create_table_reader, read_batches

_SUBTASKS = (
    Subtask("subtask_a", ("NOT", "OFF"), "OFF", optional=True),
    Subtask("subtask_b", ("UNT", "TIN"), "TIN", optional=True),
    Subtask("subtask_c", ("IND", "GRP", "OTH"), optional=True),
)
_TITLES = ("Offensive or not", "Targeted or not", "The target")
_NAMING = NamingConvention(
    "named like olid-training-v1.0.tsv, testset-levela.tsv and labels-levela.csv",
    {subtask.name: f"(level|subtask|task) ?{subtask.name[-1]}" for subtask in _SUBTASKS},
    shared_files=True,
    unrelated="annotation",
)
_CORPUS = Corpus(
    "OLID",
    "Predict whether a tweet is offensive, whether the offence has a target, and what the target is. The texts are "
    "offensive.\n\nThe corpus is OLID (Zampieri et al. 2019). TweetEval republishes the labels of subtask_a, "
    "so a system may have seen them.",
    _SUBTASKS,
    [Track(subtask.name, subtask.name, title=title) for subtask, title in zip(_SUBTASKS, _TITLES, strict=True)],
)


@declare_importer(*RELEASE_OPTIONS)
def prepare_olid(path: Path, output: Path, options: Options) -> PreparationReport:
    def read_part(file: Path, part: str, level: str) -> Table:
        labels = {level: (level, "label")} if level else {subtask.name: (subtask.name,) for subtask in _SUBTASKS}
        schema = CorpusSchema(("tweet", "text"), labels, ("id",), headerless_truth=True)
        return create_table_reader(schema, options)(file, part, level)

    with open_named_files(path, options, _NAMING) as files:
        batches = read_batches(files, read_part, options)
    levels = [batch.table for batch in batches if batch.part == "test"]
    batches = [Batch(batch.part, batch.table) for batch in batches if batch.part != "test"]
    batches += [Batch("test", _merge_levels(levels))] if levels else []
    return assemble(_CORPUS, batches, files.notices, path, output, options)


def _merge_levels(levels: list[Table]) -> Table:
    """Merge the test tables of `levels` into one row per tweet.

    A second item for level b would reveal that the tweet is offensive in level a.
    """
    rows: list[dict[str, str]] = []
    row_numbers: list[int] = []
    row_by_tweet: dict[tuple[str, str], dict[str, str]] = {}
    for table in levels:
        label_keys = {key for key in table.columns if key.startswith(get_label_key(""))}
        for row_number, cells in zip(table.rows, zip(*table.columns.values(), strict=True), strict=True):
            row = dict(zip(table.columns, cells, strict=True))
            tweet = (normalise_id(row.get("id", "")), "" if row.get("id") else normalise_text(row["text"]))
            if tweet in row_by_tweet and not label_keys & row_by_tweet[tweet].keys():
                row_by_tweet[tweet].update({key: row[key] for key in label_keys})
                continue
            row_by_tweet[tweet] = row
            rows.append(row)
            row_numbers.append(row_number)
    keys = dict.fromkeys(key for table in levels for key in table.columns)
    name = " + ".join(table.name for table in levels)
    return Table(name, {key: [row.get(key, "") for row in rows] for key in keys}, row_numbers)
