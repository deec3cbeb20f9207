"""Shared import logic for corpora with files for each language, and a track for each language and subtask."""

from collections.abc import Sequence
from pathlib import Path

from blindrun_tasks.sources.assembly import assemble
from blindrun_tasks.sources.base.draft import PreparationReport, Track
from blindrun_tasks.sources.base.options import Options, select_languages
from blindrun_tasks.sources.pipeline.corpus import Corpus, CorpusSchema, Subtask
from blindrun_tasks.sources.pipeline.file_discovery import NamingConvention, open_named_files
from blindrun_tasks.sources.pipeline.readers import create_table_reader, read_batches


def build_language_tracks(naming: NamingConvention, subtasks: Sequence[Subtask]) -> list[Track]:
    return [
        Track(f"{lang}-{subtask.name}", subtask.name, training_subset=lang, test_subset=lang)
        for lang in naming.subsets
        for subtask in subtasks
    ]


def prepare_multilingual(
    corpus: Corpus, naming: NamingConvention, schema: CorpusSchema, path: Path, output: Path, options: Options
) -> PreparationReport:
    """Write the bundle of `corpus`, in the languages that --languages selects."""
    with open_named_files(path, options, naming) as files:
        languages = select_languages(options, {lang for _, lang in files.paths})
        files.paths = {(part, lang): file for (part, lang), file in files.paths.items() if lang in languages}
        batches = read_batches(files, create_table_reader(schema, options), options)
    return assemble(corpus, batches, files.notices, path, output, options)
