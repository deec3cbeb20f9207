"""HateCheck (Röttger et al. 2021): a test suite, which comes without training data."""

from dataclasses import replace
from pathlib import Path

from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.core.messages import Message, OptionRef
from blindrun_tasks.core.normalisation import normalise_label
from blindrun_tasks.errors import InputError
from blindrun_tasks.sources.assembly import assemble
from blindrun_tasks.sources.base.draft import PreparationReport
from blindrun_tasks.sources.base.importer import ASSEMBLY_OPTIONS, Release, declare_importer
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.corpora.tweeteval import SUBTASK, read_tweeteval
from blindrun_tasks.sources.pipeline.corpus import Batch, Corpus, CorpusSchema, Subtask, get_field_key, get_label_key
from blindrun_tasks.sources.pipeline.file_discovery import list_files, open_release, open_single_table
from blindrun_tasks.sources.pipeline.readers import read_file

_SLICES = ("functionality", "target_ident")
_CASES_SCHEMA = CorpusSchema(("test_case",), {SUBTASK: ("label_gold",)}, ("case_id",), "templ_id", _SLICES)
_TRAINING_SCHEMA = CorpusSchema(("text", "tweet", "test_case"), {SUBTASK: ("label", "label_gold", "class")})
_SYNONYMS = dict.fromkeys(("1", "hate"), "hateful") | dict.fromkeys(("0", "not-hate", "non-hate"), "non-hateful")
_CORPUS = Corpus(
    "HateCheck",
    "Classify statements as hateful or not in a suite of functional tests. Cases made from one template are resampled "
    "together. Each functionality has one label, so read its `accuracy`. The texts are offensive.\n\n"
    "The corpus is [HateCheck](https://github.com/paul-rottger/hatecheck-data) by Röttger et al. (2021), "
    "under [CC BY 4.0](https://creativecommons.org/licenses/by/4.0/). Its cases are shuffled and trimmed here.",
    [Subtask(SUBTASK, ("non-hateful", "hateful"), "hateful")],
    slices=_SLICES,
    id_column="case_id",
    label_column="label_gold",
    public_labels=True,
    test_only=True,
)
RELEASE = Release(
    "https://raw.githubusercontent.com/paul-rottger/hatecheck-data/d84302298ceeb34f4b0dde2d8a1f4932c2caa612",
    {
        "LICENSE": "9e5f1b3c610b9c2da5c313bf81d577a7d1acec686bdb0384edefa6df0f90cd94",
        "test_suite_cases.csv": "ecf0dc1e93fccc90b6f880e632b19e635c0f0a68b3157915a9e20b6938f121cf",
    },
)


@declare_importer("train", "dataset", "test_share", *ASSEMBLY_OPTIONS, "encoding", release=RELEASE)
def prepare_hatecheck(path: Path, output: Path, options: Options) -> PreparationReport:
    notices: list[str] = []
    with open_single_table(path, "test_suite_cases") as file:
        cases = read_file(file, _CASES_SCHEMA, options, notices)
    batches = [Batch("test" if options.test_share is None else "train", cases)]
    corpus = replace(_CORPUS, slices=[name for name in _SLICES if get_field_key(name) in cases.columns])
    if options.train:
        if options.test_share is not None:
            raise InputError(
                t"With {OptionRef('train')} the whole suite is the test set, so omit {OptionRef('test-share')}."
            )
        credit, training = _read_training(options.train, options, notices)
        corpus, batches = replace(corpus, introduction=corpus.introduction + credit), batches + training
    elif options.test_share is None:
        notices.append(
            Message(
                t"HateCheck has no training data. Add some with {OptionRef('train')}, or split it with "
                t"{OptionRef('test-share')}."
            )
        )
    return assemble(replace(corpus, test_only=options.test_share is None), batches, notices, path, output, options)


def _read_training(path: Path, options: Options, notices: list[str]) -> tuple[str, list[Batch]]:
    """Return the page's credit line and the batches for the --train data at `path`, with HateCheck's label names."""
    credit, reader_options = "", Options(encoding=options.encoding)
    with open_release(path) as root:
        if any(file.name.lower() == "train_text.txt" for file in list_files(root)):
            _, _, batches = read_tweeteval(
                root, replace(reader_options, dataset=options.dataset), notices, ("train", "val")
            )
            credit = (
                "\n\nThe training data is from TweetEval (Barbieri et al. 2020), under its original corpus's terms."
            )
        else:
            with open_single_table(root, "train") as file:
                batches = [Batch("train", read_file(file, _TRAINING_SCHEMA, reader_options, notices))]
    mapped_keys = {normalise_label(rule.rpartition("=")[0]) for rule in options.label_map}
    synonyms = {key: label for key, label in _SYNONYMS.items() if key not in mapped_keys}
    replacements: dict[str, str] = {}
    for cells in (batch.table.columns[get_label_key(SUBTASK)] for batch in batches):
        replacements |= {
            cell: synonyms[normalise_label(cell)] for cell in sorted(set(cells)) if normalise_label(cell) in synonyms
        }
        cells[:] = [replacements.get(cell, cell) for cell in cells]
    notices += [
        f"Read the training label {quote_value(old)} as {quote_value(new)}." for old, new in replacements.items()
    ]
    return credit, batches
