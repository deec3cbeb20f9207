"""`blindrun-baseline keywords`: extracts keywords from a bundle's training data, and evaluates them on a split."""

import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from blindrun_baselines import files, runner
from blindrun_baselines.core.console import print_status
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.data.lexicons import read_lexicon
from blindrun_baselines.keywords.extracting import Corpus, Extraction
from blindrun_baselines.reporting.formatting import Row
from blindrun_baselines.reporting.results import StudyResult
from blindrun_baselines.runner import tracks
from blindrun_baselines.studies.aggregation import Measure, compute_mean, compute_pooled_deviation
from blindrun_baselines.studies.keyword_evaluation import RetrievalIndex, compute_overlap
from blindrun_baselines.systems.keyword_lstm import KeywordLstm
from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.declarations.kinds import InputLayout, find_class_kinds
from blindrun_tasks.scoring import load_truth, score
from blindrun_tasks.spec import TrackSpec
from blindrun_tasks.spec.bundle_layout import Bundle

RETRIEVAL_DEPTH = 50


def run_keyword_study(
    path: Path,
    output_directory: Path,
    settings: Extraction,
    *,
    methods: Sequence[str],
    on: Sequence[Path] = (),
    split: str = "test",
    track: str | None = None,
    lexicon: Path | None = None,
    lexicon_lang: str = "en",
    lstm_seeds: int = 0,
) -> StudyResult:
    """Extract keywords from the bundle at `path` with each of `methods`, and evaluate them on the bundles `on`.

    Each method's keywords are also written to METHOD.txt in `output_directory`.
    """
    with ExitStack() as stack:
        source = stack.enter_context(open_bundle(path))
        evaluators = [
            KeywordEvaluator(stack.enter_context(open_bundle(bundle_path)), split, track)
            for bundle_path in on or [path]
        ]
        titles_without_f1 = [evaluator.title for evaluator in evaluators if "macro_f1" not in evaluator.track.metrics]
        if lstm_seeds and titles_without_f1:
            raise BaselineError(
                f"keyword-lstm is evaluated by macro_f1. Add that to the metrics of {titles_without_f1[0]}."
            )
        lexicons = {"lexicon": read_lexicon(lexicon, lexicon_lang)} if lexicon else {}
        corpus = read_training_corpus(source, settings, track)
        keywords = {method: save_keywords(corpus, method, output_directory / f"{method}.txt") for method in methods}
        tables: dict[str, Sequence[Row]] = {
            "keywords": [{"method": method, "keywords": ", ".join(words)} for method, words in keywords.items()],
            "retrieval": [
                {"judged on": evaluator.title, "method": method}
                | evaluator.retrieval.evaluate_keywords(words, RETRIEVAL_DEPTH)
                for evaluator in evaluators
                for method, words in keywords.items()
            ],
            "keyword-lstm": [
                {"judged on": evaluator.title, "method": method}
                | evaluator.evaluate_with_lstm(
                    str((output_directory / f"{method}.txt").resolve()) if keywords.get(method) else "none", lstm_seeds
                )
                for evaluator in evaluators
                for method in (["none", *keywords] if lstm_seeds else ())
            ],
            "overlap": _compute_overlaps(keywords, {**keywords, **lexicons}),
        }
    scores = [
        {"method": method, "keyword": word, "score": value}
        for method, words in keywords.items()
        for word, value in words.items()
    ]
    note = (
        f"Keywords from {len(corpus.texts):,} training texts of {source.spec.title}, evaluated on the split {split}. "
        "An overlap is the fraction of the row's keywords that the column has."
    )
    tables = {name: rows for name, rows in tables.items() if rows}
    return StudyResult(note, tables, partial(_draw_figure, tables), details={"scores": scores})


def read_training_corpus(bundle: Bundle, settings: Extraction, track: str | None = None) -> Corpus:
    track_spec = _select_track(bundle, track)
    examples_by_track = tracks.group_by_track(files.read_examples(bundle.train_dir))
    examples = examples_by_track.get(track_spec.name) or examples_by_track.get(None, [])
    return Corpus(
        [example.text for example in examples],
        [example.label for example in examples],
        str(track_spec.positive),
        settings,
    )


def save_keywords(corpus: Corpus, method: str, path: Path) -> dict[str, float]:
    """Extract keywords from `corpus` with `method`, write them to `path`, and return them with their scores."""
    print_status(f"Extracting keywords by {method}")
    path.parent.mkdir(parents=True, exist_ok=True)
    keywords = corpus.keywords(method)
    path.write_text("".join(f"{line}\n" for line in ["keyword", *keywords]), encoding="utf-8", errors="replace")
    return keywords


class KeywordEvaluator:
    """Evaluates keywords on one split of a bundle, by retrieval and with keyword-lstm."""

    def __init__(self, bundle: Bundle, split: str, track: str | None) -> None:
        self.bundle, self.split, self.track, self.title = bundle, split, _select_track(bundle, track), bundle.spec.title
        self.truth = load_truth(bundle.spec, bundle.split_dir(split))
        if not (track_truth := self.truth.tracks.get(self.track.name)):
            raise BaselineError(f"The split {split} has no items for the track {self.track.name!r}.")
        items = [
            item for item in files.read_items(bundle.get_input_directory(split)) if item.id in track_truth.id_index
        ]
        labels = [self.track.labels[track_truth.label[track_truth.id_index[item.id]]] for item in items]
        self.retrieval = RetrievalIndex(
            [item.text for item in items], [label == self.track.positive for label in labels]
        )

    def evaluate_with_lstm(self, keywords: str, seed_count: int) -> dict[str, float | None]:
        """Return the mean macro-F1 of keyword-lstm over `seed_count` seeds. `keywords` is a file's path, or "none"."""
        measures = [self._measure_system(KeywordLstm(keywords=keywords, seed=seed)) for seed in range(seed_count)]
        standard_deviation = compute_pooled_deviation((None, measure.interval.value) for measure in measures)
        value, low, high = compute_mean(measures)
        return {"macro_f1": value, "low": low, "high": high, "sd seeds": standard_deviation}

    def _measure_system(self, system: KeywordLstm) -> Measure:
        with tempfile.TemporaryDirectory() as temporary_directory:
            directories = self.bundle.train_dir, self.bundle.get_input_directory(self.split), Path(temporary_directory)
            runner.train_and_predict(system, *directories, positive=self.bundle.spec.positives or self.track.positive)
            [track_score] = score(self.truth, Path(temporary_directory), track=self.track.name)
        interval, replicates = track_score.metrics["macro_f1"], track_score.replicates.get("macro_f1")
        return Measure(interval, replicates, track_score.sizes[""].group_count, test_set="")


def _select_track(bundle: Bundle, name: str | None) -> TrackSpec:
    """Return the track `name`, or by default the first that has a positive label."""
    if bundle.spec.kind not in find_class_kinds(InputLayout.ITEMS, InputLayout.GRAPH):
        raise BaselineError(f"Keywords need labelled texts, and {bundle.spec.title} is a {bundle.spec.kind} task.")
    candidates = [bundle.spec.get_track(name)] if name and len(bundle.spec.tracks) > 1 else bundle.spec.tracks
    if not (track := next((candidate for candidate in candidates if candidate.positive is not None), None)):
        raise BaselineError(f"Keywords need a positive label. Prepare {bundle.spec.title} with --positive.")
    return track


def _compute_overlaps(rows: Mapping[str, Collection[str]], columns: Mapping[str, Collection[str]]) -> list[Row]:
    return [
        {"method": name} | {column: compute_overlap(rows[name], columns[column]) for column in columns} for name in rows
    ]


def _draw_figure(tables: Mapping[str, Sequence[Row]], figure: Any) -> None:
    left, right = figure.subplots(1, 2)
    methods, columns = [row["method"] for row in tables["overlap"]], list(tables["overlap"][0])[1:]
    rows = tables["retrieval"]
    for bundle_index, start in enumerate(range(0, len(rows), len(methods))):
        bundle_rows = rows[start : start + len(methods)]
        value, low, high = np.array(
            [[row[key] for key in (f"P@{RETRIEVAL_DEPTH}", "low", "high")] for row in bundle_rows]
        ).T
        positions = np.arange(len(methods)) + 0.5 * bundle_index * len(methods) / len(rows)
        left.errorbar(value, positions, xerr=[value - low, high - value], fmt="o", label=rows[start]["judged on"])
    left.set(yticks=range(len(methods)), yticklabels=methods, xlim=(0, 1.02), title=f"Precision at {RETRIEVAL_DEPTH}")
    left.invert_yaxis()
    figure.legend(loc="outside lower left", ncols=3, frameon=False)
    fractions = np.array([[row[column] for column in columns] for row in tables["overlap"]])
    right.imshow(fractions, vmin=0, vmax=1, cmap="Blues")
    for (row, column), fraction in np.ndenumerate(fractions):
        right.text(
            column, row, f"{fraction:.0%}", ha="center", va="center", size=8, c="white" if fraction > 0.6 else "black"
        )
    right.set(yticks=range(len(methods)), yticklabels=methods, title="Fraction of the row's keywords in the column")
    right.set_xticks(range(len(columns)), columns, rotation=45, ha="right")
