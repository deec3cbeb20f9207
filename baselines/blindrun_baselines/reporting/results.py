"""The result of a study or an analysis, and its output: tables as CSV and Markdown, and a PNG figure."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from blindrun_baselines.reporting.formatting import Row, escape_markdown, format_csv, format_markdown_table


@dataclass
class StudyResult:
    note: str
    tables: dict[str, Sequence[Row]]
    draw: Callable[[Any], None]  # draws on a matplotlib figure
    size: tuple[float, float] = (11, 5)
    # tables that are too long to print, written only as CSV
    details: dict[str, Sequence[Row]] = field(default_factory=dict)

    def write(self, output_directory: Path) -> str:
        """Write the tables and the figure to `output_directory`.

        Return the text of results.md, which is written last.
        """
        output_directory.mkdir(parents=True, exist_ok=True)
        for name, rows in (self.tables | self.details).items():
            (output_directory / f"{name}.csv").write_text(
                format_csv(rows), encoding="utf-8", errors="replace", newline=""
            )
        with _create_figure(self.size) as figure:
            self.draw(figure)
            figure.savefig(output_directory / "figure.png", dpi=130)
        blocks = [
            f"### {name.replace('-', ' ')}\n\n{format_markdown_table(rows)}"
            for name, rows in self.tables.items()
            if rows
        ]
        text = "\n\n".join([escape_markdown(self.note), *blocks]) + "\n"
        (output_directory / "results.md").write_text(text, encoding="utf-8", errors="replace")
        return text


@contextmanager
def _create_figure(size: tuple[float, float]) -> Iterator[Any]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    # Between two dollar signs, a label would be read as TeX.
    style = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    with rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure(size, layout="constrained")
