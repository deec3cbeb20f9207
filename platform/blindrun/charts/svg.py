"""SVG primitives: colours, a linear scale, and text, line and root elements."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

from django.utils.safestring import SafeString, mark_safe

ACCENT_COLOUR, MUTED_COLOUR, LINE_COLOUR, TEXT_COLOUR, TEAM_COLOUR = (
    "#0f6b72",
    "#566367",
    "#dce2e1",
    "#1a2326",
    "#b45309",
)
PUBLISHED_COLOUR = "#7a3fb0"
_SUFFIXES = ((1e9, "G"), (1e6, "M"), (1e3, "k"))
_INVALID_XML_CHARACTERS = re.compile("[\0-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Scale:
    """A linear axis whose ends are multiples of a round `step`."""

    low: float
    high: float
    step: float

    @classmethod
    def from_values(cls, numbers: Iterable[float | None], *, steps: int = 5) -> Scale:
        """Return a scale of about `steps` steps that covers `numbers`, ignoring None."""
        defined = [number for number in numbers if number is not None] or [0.0, 1.0]
        low, high = (min(max(end, -1e300), 1e300) for end in (min(defined), max(defined)))
        if high - low <= 1e-9 * max(abs(low), abs(high), 1e-200):
            margin = max(abs(high) / 20, 0.01)
            low, high = low - margin, high + margin
        min_step = (high - low) / steps
        unit = 10.0 ** math.floor(math.log10(min_step))
        step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= min_step)
        return cls(math.floor(low / step) * step, math.ceil(high / step) * step, step)

    def normalise(self, number: float) -> float:
        """Return the position of `number` on the axis, clamped to [0, 1]."""
        return min(max((number - self.low) / (self.high - self.low), 0), 1)

    def format_tick(self, tick: float) -> str:
        """Return the label of `tick`. On an axis that reaches 10,000, a suffix such as k for thousands shortens it."""
        magnitude = max(-self.low, self.high)
        for unit, suffix in _SUFFIXES if tick and 1e4 <= magnitude < 1e12 else ():
            if magnitude >= unit:
                return f"{tick / unit:.9g}{suffix}"
        return f"{tick:g}"

    @property
    def ticks(self) -> list[float]:
        first_index = round(self.low / self.step)
        return [index * self.step for index in range(first_index, round(self.high / self.step) + 1)]


def escape_xml(content: str) -> str:
    """Escape `content` for XML, and replace the characters that XML forbids with spaces."""
    return escape(_INVALID_XML_CHARACTERS.sub(" ", content))


def render_text(x: float | str, y: float, content: str, *, anchor: str = "start", muted: bool = True) -> str:
    colour, css_class = (MUTED_COLOUR, "label") if muted else (TEXT_COLOUR, "name")
    position = f'x="{x}" y="{y:g}" text-anchor="{anchor}"'
    return f'<text class="{css_class}" {position} fill="{colour}">{escape_xml(content)}</text>'


def render_line(x1: float | str, y1: float | str, x2: float | str, y2: float | str) -> str:
    return f'<line class="rule" x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}" stroke="{LINE_COLOUR}"/>'


def render_svg(width: int, height: int, title: str, parts: Iterable[str]) -> SafeString:
    return mark_safe(
        f'<svg xmlns="http://www.w3.org/2000/svg" class="chart" role="img" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">'
        f"<title>{escape_xml(title)}</title>{''.join(parts)}</svg>"
    )
