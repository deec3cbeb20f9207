"""Joining a table with texts that are each in a file of their own."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.formats.tables.text import open_table_text
from blindrun_tasks.sources.pipeline.part_files import find_parts

_TEXT_SUFFIXES = (".txt", ".text", "")
_MAX_PATH_DEPTH = 4
_SAMPLE_ROW_COUNT = 1000


class TextFiles:
    """The text files among `paths`, indexed by name, stem and relative path."""

    def __init__(self, paths: Sequence[Path], encoding: str | None) -> None:
        self._encoding = encoding
        self._paths: dict[str, list[Path]] = defaultdict(list)
        for path in paths:
            if path.suffix.lower() in _TEXT_SUFFIXES:
                endings = {"/".join(path.parts[-depth:]) for depth in range(1, _MAX_PATH_DEPTH + 1)}
                for key in endings | {ending.removesuffix(path.suffix) for ending in endings}:
                    self._paths[key].append(path)

    def __bool__(self) -> bool:
        return bool(self._paths)

    def has_names(self, cells: Sequence[str]) -> bool:
        """Return whether most of `cells` name a file, and a different one each."""
        sample = cells[:_SAMPLE_ROW_COUNT]
        return 2 * len({_normalise_path(cell) for cell in sample} & self._paths.keys()) > len(sample)

    def read_texts(self, table: Table, columns: Mapping[str, Sequence[str]], part: str) -> list[str] | None:
        """Return each row's text, from the file that one of `columns` names, or None if none of them names files."""
        matches = {name: self._find_paths(cells, part) for name, cells in columns.items() if self.has_names(cells)}
        if not matches:
            return None
        name, paths = next(iter(matches.items()))
        if any(other_paths != paths for other_paths in matches.values()):
            raise InputError(
                f"{quote_value(table.name)} has several columns that could name the text files: "
                f"{format_examples(list(matches))}. Keep one."
            )
        for problem, rows in (
            ("no text file", [row for row, candidates in enumerate(paths) if not candidates]),
            ("several text files of one name", [row for row, candidates in enumerate(paths) if len(candidates) > 1]),
        ):
            examples = format_examples([columns[name][row] for row in rows])
            table.reject_rows(rows, f"{problem} ({examples})", f"Give {quote_value(name)} one file's path in each row.")
        return [self._read_text(path) for [path] in paths]

    def _find_paths(self, cells: Sequence[str], part: str) -> list[list[Path]]:
        """Return the files that each of `cells` could name. Of several, those in a directory of `part` are chosen."""
        candidates = (self._paths.get(_normalise_path(cell), []) for cell in cells)
        return [
            paths
            if len(paths) < 2
            else [path for path in paths if find_parts("/".join(path.parts[-3:-1])) == [part]] or paths
            for paths in candidates
        ]

    def _read_text(self, path: Path) -> str:
        with open_table_text(path, self._encoding) as file:
            return file.read()


def _normalise_path(cell: str) -> str:
    return str(cell).strip().replace("\\", "/").removeprefix("./")
