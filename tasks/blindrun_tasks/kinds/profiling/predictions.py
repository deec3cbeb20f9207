"""Reading a profiling run's predictions, from PAN's XML files or from tables."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from blindrun_tasks.core.formatting import format_count, format_examples
from blindrun_tasks.core.normalisation import normalise_id, normalise_label
from blindrun_tasks.data.pipeline_outputs import resolve_pipeline_outputs
from blindrun_tasks.data.prediction_columns import read_predicted_labels, read_prediction_table
from blindrun_tasks.data.predictions import find_table
from blindrun_tasks.errors import InputError, PredictionError
from blindrun_tasks.formats.archives import list_visible_files
from blindrun_tasks.formats.pan import get_display_name, is_xml, read_xml
from blindrun_tasks.formats.tables import Column, Table, has_table_suffix
from blindrun_tasks.formats.tables.text import open_text
from blindrun_tasks.spec import TaskSpec

_FIELDS = ("id", "label", "lang", "score")
_MAX_BYTES_PER_AUTHOR = 2000  # thirty times the size of a typical prediction
_FORMAT_HINT = 'Write <author id="ID" lang="en" type="0"/> to $outputDir/<lang>/<id>.xml for each author.'
_COLUMNS = (
    Column("id", ("id", "author id", "author", "user"), fallback_pattern="* id"),
    Column("label", ("type", "label", "prediction", "predicted", "predicted label", "pred", "class")),
    Column("lang", ("lang", "language"), required=False),
    Column("score", required=False),
)


@dataclass
class AuthorPredictions(Table):
    """A table of predictions from many files. `origins` has each row's file, for error messages."""

    origins: list[str] = field(default_factory=list)

    def add_row(self, origin: str, **cells: str) -> None:
        self.rows = range(1, len(self.rows) + 2)
        self.origins.append(origin)
        for key in _FIELDS:
            self.columns.setdefault(key, []).append(cells.get(key, ""))

    def reject_rows(
        self, indices: Iterable[int], problem: str, hint: str, error_class: type[InputError] = PredictionError
    ) -> None:
        if origins := [self.origins[index] for index in indices]:
            location = f"{format_count(len(origins), 'prediction')} ({format_examples(origins)})"
            raise error_class(f"The predictions have {problem} in {location}. {hint}")


def read_author_predictions(
    spec: TaskSpec, predictions: Path, languages: Collection[str], author_count: int
) -> AuthorPredictions:
    """Read `predictions`, a file or a directory. `author_count` determines the size limits."""
    if predictions.is_dir():
        files = list_visible_files(predictions)
        xml_paths = list(filter(is_xml, files))
        table_paths = [path for path in files if has_table_suffix(path)]
    else:
        files = [predictions]
        xml_paths, table_paths = (files, []) if _is_xml_file(predictions) else ([], files)
    _check_total_size(xml_paths, _MAX_BYTES_PER_AUTHOR * author_count + (1 << 20))
    xml_predictions = _read_xml_predictions(xml_paths)
    default_paths = [path for path in table_paths if path.stem.lower() == "predictions"]
    if xml_predictions.rows and not default_paths:
        return xml_predictions
    if not table_paths:
        detail = f", only {format_examples([path.name for path in files])}" if files else ""
        raise PredictionError(f"There are no predictions{detail}. {_FORMAT_HINT}")
    max_rows = 2 * author_count + 1000
    read_labels = partial(read_predicted_labels, spec=spec, columns=_COLUMNS, max_rows=max_rows)
    selected_paths = _find_language_tables(default_paths or table_paths, languages) or [
        find_table(predictions, read_labels)
    ]
    _check_total_size(selected_paths, spec.limits.output_bytes)
    table_predictions = _read_table_predictions(selected_paths, spec, max_rows)
    if xml_predictions.rows and _list_normalised_labels(xml_predictions) != _list_normalised_labels(table_predictions):
        raise PredictionError("The XML predictions and the predictions table differ. Keep one of them.")
    return table_predictions


def _is_xml_file(path: Path) -> bool:
    """Return whether `path` is XML, by suffix or by content: stored files lose their names."""
    with open_text(path, errors="replace") as file:
        return is_xml(path) or file.read(4096).lstrip().startswith("<")


def _check_total_size(paths: list[Path], max_bytes: int) -> None:
    if sum(path.stat().st_size for path in paths) > max_bytes:
        raise PredictionError(
            f"The predictions take more than {max_bytes:,} bytes. Write only the predictions to $outputDir."
        )


def _read_xml_predictions(paths: list[Path]) -> AuthorPredictions:
    table = AuthorPredictions("predictions", {}, [])
    for path in paths:
        for author in read_xml(path, errors="replace").iter("author"):
            cells = {key: author.get("type" if key == "label" else key, "") for key in _FIELDS}
            table.add_row(get_display_name(path), **cells)
    for key, attribute in (("id", "id"), ("label", "type")):
        empty_indices = (index for index, cell in enumerate(table.columns.get(key, ())) if not cell)
        table.reject_rows(empty_indices, f"no {attribute} attribute", _FORMAT_HINT)
    return table


def _find_language_tables(tables: list[Path], languages: Collection[str]) -> list[Path]:
    """Return one of `tables` for each language, such as en.csv or en/predictions.csv.

    Return an empty list unless two or more `languages` have a table, and none has several.
    """
    matches = [[path for path in tables if lang in (path.stem.lower(), path.parent.name.lower())] for lang in languages]
    return [paths[0] for paths in matches if paths] if sum(map(bool, matches)) == sum(map(len, matches)) > 1 else []


def _read_table_predictions(paths: list[Path], spec: TaskSpec, max_rows: int) -> AuthorPredictions:
    tables = [
        resolve_pipeline_outputs(read_prediction_table(path, spec, _COLUMNS, max_rows=max_rows), spec.tracks[0])
        for path in paths
    ]
    origins = [f"row {row} of {table.name}" for table in tables for row in table.rows]
    columns = {
        key: [cell for table in tables for cell in table.columns.get(key, [""] * len(table.rows))]
        for key in dict.fromkeys([*_FIELDS, *(key for table in tables for key in table.columns)])
    }
    return AuthorPredictions("predictions", columns, list(range(1, len(origins) + 1)), origins=origins)


def _list_normalised_labels(table: AuthorPredictions) -> list[tuple[str, str]]:
    return sorted(
        zip(map(normalise_id, table.columns["id"]), map(normalise_label, table.columns["label"]), strict=True)
    )
