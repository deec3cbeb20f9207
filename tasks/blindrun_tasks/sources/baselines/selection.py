"""The `baselines` of task.yaml for each kind of task, with their metadata from `methods`.

Every model is small enough for the default limit of two CPUs. So a user's corpus gets the same baselines as the demo.
"""

from collections.abc import Collection, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from blindrun_tasks.sources.baselines import methods
from blindrun_tasks.spec import SMALL_BASELINES, BaselineSpec

type Fields = dict[str, Any]

LEXICON_RESOURCE = "hurtlex"
_ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_FINETUNE_OPTIONS = {"model": "distilbert/distilbert-base-multilingual-cased", "max_tokens": "64"}
_DEBIAS_OPTIONS = {"epochs": "1", "learning_rate": "1e-4"}
_MEAN_NOTE = "The overall figure is the mean over this task's languages."


class TrainingSchedule(NamedTuple):
    """The training options that all `finetune` baselines of a task share."""

    options: Mapping[str, str]
    description: str  # a noun phrase for the protocol notes


DEFAULT_SCHEDULE = TrainingSchedule({"epochs": "1", "shot_epochs": "1"}, "one epoch for each stage")
# On the sample, one epoch is 19 optimiser steps on English and 4 to 15 on a language's shots. That underfits, and
# several variants then predict a single label. These options were selected on the sample's development texts.
SAMPLE_SCHEDULE = TrainingSchedule(
    {"epochs": "3", "shot_epochs": "4", "shot_layers": "2"},
    "three epochs on English, then four on the shots for the top two layers",
)


def list_small_baselines(*other_systems: str) -> list[Fields]:
    """Return the baselines that serve every task, followed by `other_systems` with their default options."""
    return [_describe_baseline(system) for system in (*SMALL_BASELINES, *other_systems)]


def list_few_shot_baselines(
    languages: Collection[str],
    training_data: str,
    *,
    schedule: TrainingSchedule,
    has_shots: bool,
    has_lexicon: bool,
    is_xhate: bool,
) -> list[Fields]:
    """Return the baselines of a few-shot task whose test set has `languages`.

    `training_data` is a noun phrase for the protocol notes. `has_lexicon` is whether the bundle has LEXICON_RESOURCE.
    """

    def describe_figures(key: str, system: str, *notes: str) -> list[Fields]:
        source, values = methods.XHATE_FIGURES[key]
        slices = _select_languages(dict(zip(methods.XHATE_LANGUAGES, values, strict=True)), languages)
        sentences = [
            *([] if is_xhate else ["Measured on other data than this task's: XHate-999."]),
            methods.XHATE_PROTOCOLS[system].format(training_data=training_data, schedule=schedule.description),
            *notes,
            f"{_MEAN_NOTE} Ours pools their items.",
        ]
        figure = {"metric": "f1", "source": source, "protocol": " ".join(sentences), "other_data": not is_xhate}
        return [figure | {"value": _compute_mean(slices), "slices": slices}] if slices else []

    baselines = list_small_baselines()
    for variant, description in methods.VARIANT_DESCRIPTIONS.items():
        if (variant == "ss-hl" and not has_lexicon) or (variant != "zs" and not has_shots):
            continue
        notes = [methods.BLENDING_PROTOCOL] if variant.startswith("m") else []
        baselines.append(
            _describe_baseline(
                "finetune",
                name=f"distilmbert-{variant}",
                options={"variant": variant} | _FINETUNE_OPTIONS | dict(schedule.options),
                details=description,
                published=describe_figures(variant, "finetune", *notes),
            )
        )
    for system, options in (("gae", {}), ("hagnn", {"features": "tfidf"}), ("house", {})):
        baselines.append(_describe_baseline(system, options=options, published=describe_figures(system, system)))
    return baselines


def is_few_shot_baseline(baseline: BaselineSpec) -> bool:
    """Return whether `baseline` is an unedited one that only `list_few_shot_baselines` names."""
    return baseline.name not in SMALL_BASELINES and any(
        (baseline.name, baseline.system, baseline.options) == (fields["name"], fields["system"], fields["options"])
        for schedule in (DEFAULT_SCHEDULE, SAMPLE_SCHEDULE)
        for fields in list_few_shot_baselines(
            (), "", schedule=schedule, has_shots=True, has_lexicon=True, is_xhate=True
        )
    )


def list_profiling_baselines(languages: Collection[str], *, is_pan_corpus: bool) -> list[Fields]:
    """Return the baselines of a profiling task in `languages`. `is_pan_corpus` is whether its data is PAN 2021's."""

    def describe_figures(system: str) -> list[Fields]:
        if system not in methods.PAN_FIGURES:
            return []
        source, values, protocol = methods.PAN_FIGURES[system]
        corpus = f"Measured on {'' if is_pan_corpus else "other data than this task's: "}{methods.PAN_CORPUS}."
        figure = {"source": source, "protocol": f"{corpus} {protocol}", "other_data": not is_pan_corpus}
        mean_figure = figure | {"metric": "mean_accuracy"}
        if not isinstance(values, dict):
            return [mean_figure | {"value": values, "protocol": f"{figure['protocol']} It is the mean of en and es."}]
        if not (slices := _select_languages(values, languages)):
            return []
        return [
            mean_figure | {"value": _compute_mean(slices), "protocol": f"{figure['protocol']} {_MEAN_NOTE}"},
            figure | {"metric": "accuracy", "slices": slices},
        ]

    options = {"mean-embedding": {"model": _select_encoder(set(languages) == {"en"})}}
    return [
        _describe_baseline(system, options=options.get(system), published=describe_figures(system))
        for system in (*SMALL_BASELINES, "ngram-stack", "char-pca", "shallow-cnn", "mean-embedding")
    ]


def list_debias_baselines(
    metrics: Collection[str], *, pool: str | None, keywords: str | None, is_english: bool
) -> list[Fields]:
    """Return the original and the three debiased baselines of a bias task whose first track has `metrics`.

    `pool` is the file in train/ for the second fit, or None for the training texts. `keywords` is the resource with
    the subgroups' names, or None for the system's default keywords.
    """
    options = {"model": _select_encoder(is_english)} | _DEBIAS_OPTIONS
    options |= {key: value for key, value in (("pool", pool), ("keywords", keywords)) if value}
    origin = methods.SUBGROUP_KEYWORDS if keywords else methods.DEFAULT_KEYWORDS
    protocol = methods.DEBIAS_PROTOCOL.format(pool="development" if pool else "training")
    return [
        _describe_baseline(
            "debias",
            name=f"debias-{strategy}",
            options={"strategy": strategy} | options,
            details=description.format(keywords=origin),
            published=[
                {
                    "metric": metric,
                    "value": value,
                    "source": f"BERT {strategy.capitalize()}, thesis Table {methods.DEBIAS_TABLES[metric]}",
                    "protocol": protocol,
                    "other_data": True,
                }
                for metric, value in methods.DEBIAS_FIGURES[strategy].items()
                if metric in metrics
            ],
        )
        for strategy, description in methods.STRATEGY_DESCRIPTIONS.items()
    ]


def _describe_baseline(
    system: str,
    *,
    name: str | None = None,
    options: Mapping[str, str] | None = None,
    details: str = "",
    published: Sequence[Fields] = (),
) -> Fields:
    """Return the fields of a `BaselineSpec`. `details` continues the description of `system`."""
    return {
        "name": name or system,
        "system": system,
        "options": dict(options or {}),
        "description": f"{methods.DESCRIPTIONS[system]} {details}".strip(),
        "citation": methods.CITATIONS.get(system),
        "published": list(published),
    }


def _select_encoder(is_english: bool) -> str:
    return _ENGLISH_ENCODER if is_english else _MULTILINGUAL_ENCODER


def _select_languages(values: Mapping[str, float | None], languages: Collection[str]) -> dict[str, float]:
    """Return the `values` of `languages` by slice name."""
    return {f"lang={lang}": value for lang, value in values.items() if lang in languages and value is not None}


def _compute_mean(slices: Mapping[str, float]) -> float:
    return round(fmean(slices.values()), 4)
