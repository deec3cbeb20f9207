"""HASOC 2020 (Mandl et al. 2020): two subtasks in English, German and Hindi."""

from pathlib import Path

from blindrun_tasks.sources.base.draft import PreparationReport
from blindrun_tasks.sources.base.importer import RELEASE_OPTIONS, declare_importer
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.corpora.multilingual import build_language_tracks, prepare_multilingual
from blindrun_tasks.sources.pipeline.corpus import Corpus, CorpusSchema, Subtask
from blindrun_tasks.sources.pipeline.file_discovery import NamingConvention

_NAMING = NamingConvention(
    "named like hasoc_2020_en_train.xlsx and english_test.csv",
    {"en": "en|eng|english", "de": "de|ger|german", "hi": "hi|hin|hindi"},
)
_SUBTASKS = (Subtask("task1", ("NOT", "HOF"), "HOF"), Subtask("task2", ("NONE", "HATE", "OFFN", "PRFN")))
# ID comes first, since a workbook's number cells have lost the last digits of tweet_id.
_SCHEMA = CorpusSchema(("text",), {"task1": ("task1", "task_1"), "task2": ("task2", "task_2")}, ("ID", "tweet_id"))
_CORPUS = Corpus(
    "HASOC 2020",
    "In task1, detect hateful or offensive tweets. In task2, classify them as hate, offence or profanity. "
    "The texts are offensive.\n\nThe corpus is from HASOC at FIRE 2020 (Mandl et al. 2020).",
    _SUBTASKS,
    build_language_tracks(_NAMING, _SUBTASKS),
    subset_field="lang",
)


@declare_importer("languages", *RELEASE_OPTIONS, "sheet")
def prepare_hasoc2020(path: Path, output: Path, options: Options) -> PreparationReport:
    return prepare_multilingual(_CORPUS, _NAMING, _SCHEMA, path, output, options)
