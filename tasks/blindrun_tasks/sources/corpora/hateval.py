"""HatEval (Basile et al. 2019): hate against immigrants and women, in English and Spanish."""

from pathlib import Path

from blindrun_tasks.sources.base.draft import PreparationReport
from blindrun_tasks.sources.base.importer import RELEASE_OPTIONS, declare_importer
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.corpora.multilingual import build_language_tracks, prepare_multilingual
from blindrun_tasks.sources.pipeline.corpus import Corpus, CorpusSchema, Subtask
from blindrun_tasks.sources.pipeline.file_discovery import NamingConvention

_NAMING = NamingConvention("named like hateval2019_en_train.csv", {"en": "en|english", "es": "es|spanish"})
_SUBTASKS = [Subtask(name, ("0", "1"), "1") for name in ("HS", "TR", "AG")]
_SCHEMA = CorpusSchema(("text",), {subtask.name: (subtask.name,) for subtask in _SUBTASKS}, ("id",))
_CORPUS = Corpus(
    "HatEval",
    "Predict whether a tweet is hateful towards immigrants or women (HS), whether it targets an individual (TR) and "
    "whether it is aggressive (AG). The texts are offensive.\n\nThe corpus is from SemEval-2019 Task 5 "
    "(Basile et al. 2019). TweetEval republishes its English HS labels, so a system may have seen them.",
    _SUBTASKS,
    build_language_tracks(_NAMING, _SUBTASKS),
    subset_field="lang",
)


@declare_importer("languages", *RELEASE_OPTIONS)
def prepare_hateval(path: Path, output: Path, options: Options) -> PreparationReport:
    return prepare_multilingual(_CORPUS, _NAMING, _SCHEMA, path, output, options)
