"""The bundles of the tasks that `blindrun demo` hosts."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from blindrun_tasks.errors import InputError
from blindrun_tasks.sources.base.draft import PreparationReport
from blindrun_tasks.sources.baselines.selection import LEXICON_RESOURCE
from blindrun_tasks.sources.catalogue import Options, prepare
from blindrun_tasks.sources.corpora import sample, xhate999
from blindrun_tasks.sources.generic.bias import prepare_bias

BundleWriter = Callable[[Path], PreparationReport]


def get_demo_writers(data_directory: Path | None) -> dict[str, BundleWriter]:
    """Return a function that writes each demo task's bundle, by slug.

    The tasks come from the corpora in `data_directory`, or are synthetic if it is None.
    """
    if data_directory is None:
        return {
            "sample": sample.prepare_sample,
            "sample-profiling": sample.prepare_profiling_sample,
            "sample-bias": partial(
                _write_bias_bundle, sample.prepare_sample, "Keyword bias (invented sample)", keywords=sample.KEYWORDS
            ),
        }
    if not data_directory.is_dir():
        raise InputError(
            f"{data_directory} is not a directory. Pass one with corpora, or none for the synthetic sample."
        )
    bundles: dict[str, BundleWriter] = {}
    if corpus := _find_corpus(data_directory, "xhate999", _is_xhate999):
        # A resource must not be inside the corpus, as it would be if `data_directory` itself is the corpus.
        lexicon = data_directory / LEXICON_RESOURCE
        resources = (lexicon,) if lexicon.is_dir() and corpus != data_directory else ()
        bundles["xhate999"] = partial(prepare, "xhate999", corpus, options=Options(resources=resources))
    if corpus := _find_corpus(data_directory, "tweeteval", _has_hate_tweets):
        # The test set is held out of the training file: the official one has another distribution, on which the
        # baselines' bias_auc is not significantly different from a constant's.
        options = Options(dataset="hate", test_share=0.3, public_labels=True)
        bundles["composed-spreaders"] = partial(prepare, "composed", corpus, options=Options(public_labels=True))
        bundles["hate-bias"] = partial(
            _write_bias_bundle,
            partial(prepare, "tweeteval", corpus, options=options),
            "Keyword bias in hate speech detection (held-out TweetEval training tweets)",
        )
    if corpus := _find_corpus(data_directory, "hatecheck", _is_hatecheck):
        # Half of the templates are training data: n-gram models trained on tweets have a bias_auc of 0.5 here.
        bundles["hatecheck-bias"] = partial(
            _write_bias_bundle,
            partial(prepare, "hatecheck", corpus, options=Options(test_share=0.5)),
            "Bias across target groups (held-out HateCheck templates)",
            column="target_ident",
        )
    if not bundles:
        raise InputError(
            f"{data_directory} contains no supported corpus; expected xhate999, tweeteval or hatecheck. "
            f"`blindrun prepare xhate999 {data_directory / 'xhate999'} --download -o xhate999.zip` fetches XHate-999."
        )
    return bundles


def _find_corpus(data_directory: Path, name: str, has_corpus: Callable[[Path], bool]) -> Path | None:
    """Return the zip file or directory of the corpus `name` in `data_directory`, or None."""
    return next(
        (
            path
            for path in (data_directory / name, data_directory / f"{name}.zip", data_directory)
            if path.is_file() or has_corpus(path)
        ),
        None,
    )


def _is_xhate999(directory: Path) -> bool:
    return any(file.part == "test" for file in xhate999.find_files(directory))


def _has_hate_tweets(directory: Path) -> bool:
    return any(directory.glob("**/hate/test_text.txt"))


def _is_hatecheck(directory: Path) -> bool:
    return any(directory.glob("**/test_suite_cases.csv"))


def _write_bias_bundle(
    write_original: BundleWriter, title: str, output: Path, *, keywords: Sequence[str] = (), column: str | None = None
) -> PreparationReport:
    """Write a bias task derived from the bundle that `write_original` writes.

    The subgroups are `keywords`, or the values of `column`. With neither, HMRF extracts keywords.
    """
    with tempfile.TemporaryDirectory(prefix="blindrun-") as temporary_directory:
        original, keywords_path = Path(temporary_directory, "original"), Path(temporary_directory, "keywords.txt")
        write_original(original)
        keywords_path.write_text("\n".join(keywords))
        return prepare_bias(original, output, keywords=keywords_path if keywords else None, column=column, title=title)
