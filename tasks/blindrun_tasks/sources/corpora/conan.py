"""CONAN (Chung et al. 2019): pairs of hate speech and counter-speech, as a binary classification task."""

import re
from pathlib import Path

from blindrun_tasks.formats.tables import Table
from blindrun_tasks.sources.assembly import assemble
from blindrun_tasks.sources.base.draft import PreparationReport
from blindrun_tasks.sources.base.importer import declare_importer
from blindrun_tasks.sources.base.options import Options, select_languages
from blindrun_tasks.sources.pipeline.corpus import Batch, Corpus, CorpusSchema, Subtask, get_field_key, get_label_key
from blindrun_tasks.sources.pipeline.file_discovery import open_single_table
from blindrun_tasks.sources.pipeline.readers import read_file

_SUBTASK = Subtask("label", ("counter", "hate"), "hate")
_SCHEMA = CorpusSchema(
    ("hateSpeech", "hate speech"), {"reply": ("counterSpeech", "counter speech")}, ("cn_id",), id_required=True
)
_INTRODUCTION = (
    "Classify texts as hate speech or as counter-speech to it. A hate text, its replies and their paraphrases are "
    "all public or all hidden. The texts are offensive.\n\nThe corpus is CONAN (Chung et al. 2019)."
)
_LANGUAGE = re.compile(r"EN|FR|IT", re.IGNORECASE)
# A paraphrase's id ends in P1 or P2, and that of a translation into English in T1.
_VARIANT = re.compile(r"(?<=\d)([PT])\d$", re.IGNORECASE)


@declare_importer(
    "languages", "test_share", "label_map", "positive", "slices", "seed", "title", "public_labels", "encoding"
)
def prepare_conan(path: Path, output: Path, options: Options) -> PreparationReport:
    notices: list[str] = []
    with open_single_table(path, "conan") as file:
        pairs = read_file(file, _SCHEMA, options, notices)
    ids = pairs.get_required_cells("id")
    for key in (get_label_key("reply"), "text"):
        incomplete = (index for index, text in enumerate(pairs.columns[key]) if not text.strip())
        pairs.reject_rows(incomplete, "an incomplete pair", "Fill in both texts, or remove the row.")
    languages = list(map(_parse_language, ids))
    selected_languages = select_languages(options, set(languages))
    indices = [index for index, lang in enumerate(languages) if lang in selected_languages]
    if len(indices) < len(ids):
        notices.append(f"Kept the {len(indices):,} pairs in the selected languages.")
    pair_columns = {key: cells for key, cells in pairs.columns.items() if key.startswith(get_field_key(""))}
    pair_columns["group"] = [_VARIANT.sub("", pair_id) for pair_id in ids]
    fields = ["lang"] if all(languages) else []
    pair_columns |= {get_field_key(name): languages for name in fields}
    # The two items of a pair get no ids, because ids that distinguished them would leak their labels.
    columns = {key: [cells[index] for index in indices] * 2 for key, cells in pair_columns.items()}
    columns["text"] = [pairs.columns[key][index] for key in (get_label_key("reply"), "text") for index in indices]
    columns[get_label_key(_SUBTASK.name)] = [label for label in _SUBTASK.labels for _ in indices]
    table = Table(pairs.name, columns, [pairs.rows[index] for index in indices] * 2)
    corpus = Corpus(
        "CONAN", _INTRODUCTION, [_SUBTASK], public_fields=fields, slices=fields * (len(selected_languages) > 1)
    )
    return assemble(corpus, [Batch("train", table)], notices, path, output, options)


def _parse_language(pair_id: str) -> str:
    """Return the language that `pair_id` encodes, or ""."""
    variant, language = _VARIANT.search(pair_id), _LANGUAGE.match(pair_id)
    if variant and variant[1].upper() == "T":
        return "en"
    return language[0].lower() if language else ""
