"""Scores against each language's similarity to the training language, by lang2vec's vectors (thesis §6.4.6)."""

import json
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import pearsonr
from sklearn.preprocessing import normalize

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.reporting.formatting import Row
from blindrun_baselines.reporting.results import StudyResult

# The file of each feature set, and the prefix of its features' names.
FEATURES = {
    "syntax": ("feature_predictions", "S_"),
    "family": ("family_features", "F_"),
    "inventory": ("feature_predictions", "INV_"),
    "phonology": ("feature_predictions", "P_"),
    "geography": ("geocoord_features", "GC_"),
}
MIN_LANGUAGE_COUNT = 4

ByLanguage = dict[str, float]


def analyse_languages(results: Sequence[Path], *, metric: str = "f1", source: str = "en") -> StudyResult:
    """Correlate `metric` in the `results` files with each language's similarity to the language `source`."""
    loaded_scores = [(path, name, scores) for path in results for name, scores in _read_scores(path, metric).items()]
    name_counts = Counter(name for _, name, _ in loaded_scores)
    systems = {
        name if name_counts[name] == 1 else f"{name} in {path}": scores
        for path, name, scores in loaded_scores
        if len(scores) >= MIN_LANGUAGE_COUNT
    }
    if not systems:
        raise BaselineError(f"No result has {metric} on {MIN_LANGUAGE_COUNT} or more slices such as lang=de.")
    languages = sorted({lang for scores in systems.values() for lang in scores})
    similarity = compute_similarities(source, languages)

    def draw_figure(figure: Any) -> None:
        panels = figure.subplots(1, len(FEATURES), sharey=True)
        for axes, (feature, values) in zip(panels, similarity.items(), strict=True):
            for index, (name, scores) in enumerate(systems.items()):
                axes.plot(
                    *zip(*sorted((values[lang], scores[lang]) for lang in scores), strict=True),
                    "os^"[index // 10 % 3] + "-",  # the colours repeat after ten
                    ms=3,
                    lw=0.6,
                    label=f" {name}",
                )
            for index, (lang, value) in enumerate(sorted(values.items(), key=lambda item: item[1])):
                best = max(scores[lang] for scores in systems.values() if lang in scores)
                axes.annotate(
                    lang, (value, best), (0, 4 + 8 * (index % 2)), textcoords="offset points", ha="center", size=8
                )
            axes.set(xlabel=f"{feature}, cosine with {source}")
        panels[0].set(ylabel=metric)
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=8, frameon=False)

    tables: dict[str, Sequence[Row]] = {
        "similarity": [{"language": lang} | {name: similarity[name][lang] for name in FEATURES} for lang in languages],
        "correlation": [
            {"system": name, "features": feature} | _compute_correlation(similarity[feature], scores)
            for name, scores in systems.items()
            for feature in FEATURES
        ],
    }
    note = (
        f"Pearson's r, with its 95% interval, between {metric} and a language's cosine with {source}, over languages."
    )
    return StudyResult(note, tables, draw_figure, size=(14, 4.5))


def compute_similarities(source: str, languages: Sequence[str]) -> dict[str, ByLanguage]:
    """Return the cosine similarity of each of `languages` to `source`, by feature set.

    This reads lang2vec's data files directly: its code needs pkg_resources, which setuptools has removed.
    """
    data_directory = Path(str(distribution("lang2vec").locate_file("lang2vec/data")))
    long_codes = json.loads((data_directory / "letter_codes.json").read_bytes())
    codes = [long_codes.get(code := re.split("[-_]", lang.lower())[0], code) for lang in (source, *languages)]
    by_feature = {}
    for name, (file, prefix) in FEATURES.items():
        with np.load(data_directory / f"{file}.npz") as data:
            known_codes = data["langs"].tolist()
            if unknown := [code for code in codes if code not in known_codes]:
                raise BaselineError(f"lang2vec has no language {unknown[0]!r}. Use ISO 639 codes, such as de or deu.")
            vectors = data["data"][[*map(known_codes.index, codes)]][:, np.char.startswith(data["feats"], prefix), 0]
        source_vector, *language_vectors = normalize(vectors)
        by_feature[name] = {
            lang: float(source_vector @ vector) for lang, vector in zip(languages, language_vectors, strict=True)
        }
    return by_feature


def _compute_correlation(similarity: ByLanguage, scores: ByLanguage) -> dict[str, float | None]:
    with warnings.catch_warnings(action="ignore"):  # SciPy warns about constant input
        test = pearsonr([similarity[lang] for lang in scores], [*scores.values()])
    statistics = zip(("r", "low", "high", "p"), (test.statistic, *test.confidence_interval(), test.pvalue), strict=True)
    return {name: None if np.isnan(value) else float(value) for name, value in statistics}


def _read_scores(path: Path, metric: str) -> dict[str, ByLanguage]:
    """Return each system's `metric` by language, from reproduce's results or the output of `blindrun score --json`."""
    path = path / "results.json" if path.is_dir() else path
    try:
        content = json.loads(path.read_bytes())
        if "experiments" in content:
            systems = {
                experiment["name"]: {
                    summary["slice"]: summary["mean"]
                    for summary in experiment["figures"]
                    if summary["metric"] == metric
                }
                for experiment in content["experiments"]
            }
        else:
            systems = {
                path.stem: {name: metrics.get(metric, {}).get("value") for name, metrics in content["slices"].items()}
            }
        return {
            system: {
                name[5:]: float(value)
                for name, value in slices.items()
                if re.fullmatch("lang=[^,]+", name) and value is not None
            }
            for system, slices in systems.items()
        }
    except ValueError, TypeError, KeyError, AttributeError, RecursionError:
        raise BaselineError(
            f"{path} is not the output of `blindrun score --json`, or reproduce's results.json."
        ) from None
