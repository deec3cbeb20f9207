"""The Python names that the manual of release 0.1.0 shows are importable from the modules of that release."""

from pkgutil import resolve_name

import pytest

PUBLIC_NAMES = {
    "blindrun_tasks.bundle": ["open_bundle"],
    "blindrun_tasks.comparing": ["compare", "mcnemar", "mistakes"],
    "blindrun_tasks.errors": ["InputError", "PredictionError"],
    "blindrun_tasks.kinds": ["KINDS"],
    "blindrun_tasks.scoring": ["load_truth", "score"],
    "blindrun_tasks.sources.assembly": ["assemble"],
    "blindrun_tasks.sources.catalogue": ["Options", "SOURCES", "prepare", "preview_table"],
    "blindrun_tasks.statistics.comparison": ["paired", "tied_with_best"],
    "blindrun_baselines.files": ["read_examples"],
    "blindrun_baselines.keywords.extracting": ["Corpus", "Extraction"],
    "blindrun_baselines.reuse": ["reusing"],
    "blindrun_baselines.systems": ["CharNgram", "Hagnn", "SYSTEMS", "System", "UserGcn"],
    "blindrun_baselines.texts": ["Text"],
}


@pytest.mark.parametrize("path", [f"{module}:{name}" for module, names in PUBLIC_NAMES.items() for name in names])
def test_public_name_keeps_import_path(path):
    assert resolve_name(path) is not None
