"""The source `bias`: conversion of a classification bundle into a bias task on the same data."""

import json
import math
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast, get_args

from blindrun_tasks.bundle import check_bundle, open_bundle
from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.core.messages import Message, OptionRef
from blindrun_tasks.core.normalisation import normalise_label, normalise_text
from blindrun_tasks.data.subgroups import MAX_CLASS_SIZE, MAX_SUBGROUPS
from blindrun_tasks.data.truth import encode_labels, split_by_track
from blindrun_tasks.declarations.kinds import InputLayout, find_class_kinds
from blindrun_tasks.declarations.metrics import BIAS_METRICS
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Column, Table, TableSchema, read_table
from blindrun_tasks.formats.writers import write_text
from blindrun_tasks.keywords.files import KEYWORDS_FILE, read_keywords
from blindrun_tasks.keywords.hmrf import Variant, extract_keywords
from blindrun_tasks.keywords.matching import deduplicate_keywords, find_keywords, has_keyword, tokenise_text
from blindrun_tasks.keywords.vocabulary import Vocabulary
from blindrun_tasks.kinds.bias import SmallSubgroupsError
from blindrun_tasks.sources.base.draft import PreparationReport
from blindrun_tasks.sources.base.importer import declare_importer
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.baselines.selection import is_few_shot_baseline, list_debias_baselines
from blindrun_tasks.sources.generic.bias_page import build_bias_page
from blindrun_tasks.sources.writers.builder import build_bundle
from blindrun_tasks.sources.writers.resources import RESOURCES_DIRECTORY
from blindrun_tasks.spec import RESERVED_FIELDS, TRANSFORMER_LIMITS, TaskSpec, parse_spec
from blindrun_tasks.spec.bundle_layout import ITEMS_FILE, SUBGROUPS_FILE, TRUTH_FILE, Bundle
from blindrun_tasks.validation.items import TRAINING_FILES

DEFAULT_MIN_CLASS_SIZE = 10
SUBGROUP_NAMES_FILE = "subgroup_names.json"  # in train/resources/
# The AUC of a keyword with few test items is mostly noise, and the worst AUC dominates the power mean.
_MIN_EXPECTED_CLASS_SIZE = 5


@dataclass(frozen=True)
class HmrfSettings:
    """The settings of HMRF keyword extraction."""

    words: int = 50
    variant: str = "thesis"
    language: str | None = None
    min_count: int | None = None


@declare_importer(
    "keywords", "column", "top", "min_count", "min_class_size", "variant", "language", "positive", "title"
)
def prepare_bias_from_options(bundle: Path, output: Path, options: Options) -> PreparationReport:
    hmrf = HmrfSettings(options.top, options.variant, options.language, options.min_count)
    shared = {name: getattr(options, name) for name in ("keywords", "column", "positive", "title", "resources")}
    if options.min_class_size is not None:
        return prepare_bias(bundle, output, hmrf=hmrf, min_class_size=options.min_class_size, **shared)
    try:
        return prepare_bias(bundle, output, hmrf=hmrf, **shared)
    except SmallSubgroupsError:
        report = prepare_bias(bundle, output, hmrf=hmrf, min_class_size=0, **shared)
    report.notices.append(
        Message(
            t"No subgroup has {DEFAULT_MIN_CLASS_SIZE} items of each class, so all count, and bias_auc will be mostly "
            t"noise. Choose more frequent subgroups, or set {OptionRef('min-class-size')}."
        )
    )
    return report


def prepare_bias(
    bundle: Path,
    output: Path,
    *,
    keywords: Path | None = None,
    column: str | None = None,
    positive: tuple[str, ...] = (),
    title: str | None = None,
    hmrf: HmrfSettings | None = None,
    resources: Sequence[Path] = (),
    min_class_size: int = DEFAULT_MIN_CLASS_SIZE,
) -> PreparationReport:
    """Write a bias task derived from `bundle` to `output`.

    Subgroups are the keywords in the file `keywords`, the values of `column`, or else HMRF's keywords from the training
    data. A subgroup counts in the bias metrics if it has `min_class_size` items of each class. On the smoke split all
    count.
    """
    hmrf = hmrf or HmrfSettings()
    if not 0 <= min_class_size <= MAX_CLASS_SIZE:
        raise InputError(t"{OptionRef('min-class-size')} must be from 0 to {MAX_CLASS_SIZE:,}; got {min_class_size}.")
    if (keywords is not None) + (column is not None) + (hmrf != HmrfSettings()) > 1:
        raise InputError(
            t"Choose the subgroups in one way: {OptionRef('keywords')}, {OptionRef('column')}, or the options that "
            t"find keywords."
        )
    with open_bundle(bundle) as source:
        spec = _build_bias_spec(source.spec, positive, title)
        check_bundle(source)
        if column is not None:
            slice_fields = (field for fields in spec.slice_fields for field in fields)
            column = next(
                (field for field in slice_fields if normalise_text(field) == normalise_text(column)), column.strip()
            )
        needs_baselines = _needs_debias_baselines(spec, source)
        subgroup_names = _find_subgroup_names(source, spec, column) if needs_baselines and column else []
        if needs_baselines:
            spec = _add_debias_baselines(spec, source, SUBGROUP_NAMES_FILE if subgroup_names else None)
        keyword_list, notices = (
            ([], []) if column is not None else _load_keywords(source, spec, keywords, hmrf, min_class_size)
        )
        with build_bundle(
            output,
            spec,
            build_bias_page(spec, source.readme, keyword_list, column, min_class_size),
            notices,
            input_paths=[Path(bundle)],
            resources=resources,
            published_texts=_iter_published_texts(source),
            other_inputs=[keywords] if keywords else [],
        ) as target:
            shutil.copytree(source.train_dir, target.train_dir)
            (target.train_dir / KEYWORDS_FILE).unlink(missing_ok=True)
            if keyword_list:
                (target.train_dir / KEYWORDS_FILE).write_text(json.dumps(keyword_list) + "\n", newline="\n")
            if subgroup_names:
                write_text(target.root / RESOURCES_DIRECTORY / SUBGROUP_NAMES_FILE, [json.dumps(subgroup_names), "\n"])
            counts = {}
            for split in spec.splits:
                split_directory = shutil.copytree(source.split_dir(split), target.split_dir(split))
                subgroups = (
                    _group_ids_by_keyword(split_directory, keyword_list)
                    if column is None
                    else _group_ids_by_column(split_directory, column)
                )
                _check_subgroup_count(len(subgroups))
                size_fields = {"min_class_size": min_class_size} if min_class_size and split != "smoke" else {}
                lines = (
                    json.dumps({"name": name, **size_fields, "ids": ids}) + "\n" for name, ids in subgroups.items()
                )
                (split_directory / SUBGROUPS_FILE).write_text("".join(lines), newline="\n")
                counts[split] = dict(Counter(_read_columns(split_directory / TRUTH_FILE, "label").columns["label"]))
    return PreparationReport(counts, notices)


def _iter_published_texts(source: Bundle) -> Iterator[str]:
    for name, split in source.spec.splits.items():
        if split.public_labels and name != "smoke":
            yield from _read_columns(source.get_input_directory(name) / ITEMS_FILE, "text").columns["text"]


def _build_bias_spec(spec: TaskSpec, positive: tuple[str, ...], title: str | None) -> TaskSpec:
    if spec.kind not in find_class_kinds(InputLayout.ITEMS):
        raise InputError(f"A bias task is made from a classification task, and this one's kind is {spec.kind}.")
    requested_keys = set(map(normalise_label, positive))
    if unknown := requested_keys - {normalise_label(label) for track in spec.tracks for label in track.labels}:
        raise InputError(
            t"{OptionRef('positive')} names {format_examples(sorted(unknown))}, which is not among the task's labels."
        )
    fields = spec.model_dump(mode="json")
    for track in fields["tracks"]:
        matches = [label for label in track["labels"] if normalise_label(label) in requested_keys]
        track["positive"] = matches[0] if matches else track["positive"]
        if track["positive"] is not None:
            track["metrics"] = [*(metric.name for metric in BIAS_METRICS), "macro_f1", "roc_auc", *track["metrics"]]
    if not any(track["positive"] for track in fields["tracks"]):
        labels = format_examples(spec.tracks[0].labels)
        raise InputError(t"Bias is measured towards one class. Name it with {OptionRef('positive')}: one of {labels}.")
    default_title = spec.title if spec.kind_declaration.has_subgroups else f"{spec.title[:194]}: bias"
    return parse_spec(fields | {"kind": "bias", "title": title or default_title})


def _needs_debias_baselines(spec: TaskSpec, source: Bundle) -> bool:
    """Return whether the task supports the debiasing baselines, and `source` is not already a bias task."""
    return not source.spec.kind_declaration.has_subgroups and all(
        [spec.baselines, spec.positives, *(track.positive for track in spec.tracks)]
    )


def _find_subgroup_names(source: Bundle, spec: TaskSpec, column: str) -> list[str]:
    """Return the values of `column` in train.jsonl if they can be the debiasing keywords, or else an empty list.

    They can if a positive training text has none of them, for V1, and a negative one has one, for V2.
    """
    path = source.train_dir / TRAINING_FILES[0]
    if not (path.is_file() and path.stat().st_size) or normalise_text(column) in RESERVED_FIELDS:
        return []
    table = read_table(path, TableSchema([Column("id"), Column("value", (column,), required=False)]))
    names = sorted({value.strip() for value in table.columns.get("value", ()) if tokenise_text(value)})
    if not 0 < len(names) <= MAX_SUBGROUPS:
        return []
    texts, is_positive = _read_training_data(source, spec)
    cases = set(zip(is_positive, has_keyword(names := deduplicate_keywords(names), texts), strict=True))
    return names if cases >= {(True, False), (False, True)} else []


def _add_debias_baselines(spec: TaskSpec, source: Bundle, keywords: str | None) -> TaskSpec:
    """Return `spec` with the debiasing baselines, in place of any built-in few-shot ones.

    `keywords` is the resource that they read instead of the task's keywords.
    """
    dev = source.train_dir / "dev.jsonl"
    pool = dev.name if dev.is_file() and dev.stat().st_size and len(spec.tracks) == 1 else None
    debias_baselines = list_debias_baselines(
        spec.tracks[0].metrics, pool=pool, keywords=keywords, is_english=_is_english(source)
    )
    baselines = [baseline for baseline in spec.baselines if not is_few_shot_baseline(baseline)]
    fields, existing_names = spec.model_dump(mode="json"), {baseline.name.casefold() for baseline in baselines}
    fields["baselines"] = baselines + [added for added in debias_baselines if added["name"] not in existing_names]
    fields["limits"] |= {key: max(min_value, fields["limits"][key]) for key, min_value in TRANSFORMER_LIMITS.items()}
    return parse_spec(fields)


def _is_english(source: Bundle) -> bool:
    items = _read_columns(source.get_input_directory("smoke") / ITEMS_FILE, "text", optional="lang").columns
    if any(not lang.lower().startswith("en") for lang in items.get("lang", ()) if lang):
        return False
    return (
        Vocabulary.detect_language(Counter(word for text in items["text"] for word in tokenise_text(text))).language
        == "english"
    )


def _load_keywords(
    source: Bundle, spec: TaskSpec, path: Path | None, hmrf: HmrfSettings, min_class_size: int
) -> tuple[list[str], list[str]]:
    """Return the keywords from the file `path`, or else extracted by HMRF, and a notice that lists them."""
    if path is not None:
        keywords, origin = read_keywords(Path(path)), f"in {quote_value(Path(path).name)}"
    else:
        if hmrf.variant not in get_args(Variant) or hmrf.words < 1:
            raise InputError(
                t"{OptionRef('variant')} must be {' or '.join(get_args(Variant))}, and {OptionRef('top')} at least 1; "
                t"got {hmrf.variant!r} and {hmrf.words}."
            )
        texts, is_positive = _read_training_data(source, spec)
        min_count = (
            _estimate_min_count(source, len(texts), min_class_size)
            if hmrf.min_count is None
            else max(hmrf.min_count, 0)
        )
        extracted = extract_keywords(
            texts,
            is_positive,
            word_count=hmrf.words,
            phrase_count=hmrf.words // 5,
            variant=cast(Variant, hmrf.variant),
            language=hmrf.language,
            min_class_count=min_count,
        )
        keywords = deduplicate_keywords([*extracted.words, *extracted.phrases])
        origin = f"by HMRF in {format_count(len(texts), 'training text')}, with stop words for {extracted.language}"
        if not keywords:
            raise InputError(
                t"No word of the training data marks the positive class. Pass {OptionRef('keywords')} or "
                t"{OptionRef('column')}."
            )
    _check_subgroup_count(len(keywords))
    return keywords, [
        f"Found {format_count(len(keywords), 'keyword')} {origin}: {format_examples(keywords, MAX_SUBGROUPS)}."
    ]


def _estimate_min_count(source: Bundle, training_count: int, min_class_size: int) -> int:
    """Return the training count at which a keyword is likely to have `min_class_size` test items of each class.

    The expected test count exceeds `min_class_size` by two Poisson standard deviations. Of the test set, only its size
    is used.
    """
    expected_count = max(_MIN_EXPECTED_CLASS_SIZE, min_class_size + 2 * math.sqrt(min_class_size))
    split = "test" if "test" in source.spec.splits else list(source.spec.splits)[-1]
    item_count = len(_read_columns(source.get_input_directory(split) / ITEMS_FILE, "id").rows)
    return math.ceil(expected_count * training_count / item_count)


def _read_training_data(source: Bundle, spec: TaskSpec) -> tuple[list[str], list[bool]]:
    """Return the texts of the first track that has a positive label, and whether each is positive.

    They come from the first training file that has the track.
    """
    track = next(track for track in spec.tracks if track.positive is not None)
    for path in (source.train_dir / name for name in TRAINING_FILES):
        if path.is_file() and path.stat().st_size:
            table = split_by_track(spec, _read_columns(path, "text", "label", optional="track"), track.name).get(
                track.name
            )
            if table:
                labels = encode_labels(table, track).tolist()
                return table.columns["text"], [track.labels[label] == track.positive for label in labels]
    return [], []


def _group_ids_by_keyword(split_dir: Path, keywords: list[str]) -> dict[str, list[str]]:
    items = _read_columns(split_dir / "input" / ITEMS_FILE, "id", "text")
    ids, indices_by_keyword = items.get_required_cells("id"), find_keywords(keywords, items.columns["text"])
    return {f"keyword={keyword}": [ids[index] for index in indices] for keyword, indices in indices_by_keyword.items()}


def _group_ids_by_column(split_dir: Path, column: str) -> dict[str, list[str]]:
    """Return the item ids for each value of `column`. An item with no value belongs to no subgroup."""
    if normalise_text(column) in RESERVED_FIELDS:
        raise InputError(f"Subgroups cannot be the values of {quote_value(column)}. Name a field such as the target.")
    layout = TableSchema([Column("id"), Column("value", (column,), required=False)])
    for path in (split_dir / TRUTH_FILE, split_dir / "input" / ITEMS_FILE):
        table = read_table(path, layout)
        spellings: dict[str, str] = {}
        subgroups: dict[str, dict[str, None]] = {}
        for item_id, value in zip(table.get_required_cells("id"), table.columns.get("value", ()), strict=False):
            if key := normalise_text(value):
                subgroups.setdefault(spellings.setdefault(key, value.strip()), {})[item_id] = None
        if subgroups:
            return {f"{column}={value}": list(subgroups[value]) for value in sorted(subgroups)}
    if split_dir.name == "smoke":
        return {}
    raise InputError(
        t"No item of the split {quote_value(split_dir.name)} has a value for {quote_value(column)}. "
        t"Check its spelling, or keep that column by passing {OptionRef('slice')} when you prepare the original task."
    )


def _read_columns(path: Path, *keys: str, optional: str = "") -> Table:
    return read_table(
        path, TableSchema([*map(Column, keys), *([Column(optional, required=False)] if optional else [])])
    )


def _check_subgroup_count(subgroup_count: int) -> None:
    if subgroup_count > MAX_SUBGROUPS:
        raise InputError(f"There are {subgroup_count:,} subgroups; the maximum is {MAX_SUBGROUPS}. Choose fewer.")
