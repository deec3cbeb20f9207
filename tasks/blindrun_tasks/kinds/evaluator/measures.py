"""Parsing the result files of TIRA's and Codabench's evaluators."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.data.results import Interval
from blindrun_tasks.errors import EvaluatorError, InputError
from blindrun_tasks.formats.tables.text import open_text

MAX_RESULT_BYTES = 1 << 20
RESULT_FILES = {"tira": ("evaluation.prototext",), "codabench": ("scores.json", "scores.txt")}
# An unclosed quote consumes the rest of its line, so that each later quote does not scan it again.
_PROTOTEXT_TOKEN = re.compile(r"""#.*|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|[{}<>]|[^\s:,;{}<>"'#]+""")
_FLOW_ENTRY = re.compile(r"""(?:"[^"]*+"?|'[^']*+'?|[^,"'])++""")
_TRAILING_COMMENT = re.compile(r"(:\s*+[^\s:]++)\s++#.*")
_YAML_CONSTANTS = {".nan": "nan", ".inf": "inf", "-.inf": "-inf", "null": None}


def find_rounding_unit(values: Iterable[float]) -> float:
    """Return the largest power of ten, up to 1, of which all the finite `values` are multiples in decimal notation."""
    return 10.0 ** min(0, *(int(Decimal(repr(value)).normalize().as_tuple().exponent) for value in values))


def find_metric_value(name: str, measures: list[tuple[str, object]]) -> Interval | None:
    """Return the value of the metric `name` in `measures`, or None. An exact match of the name takes precedence."""
    values = [value for key, value in measures if key == name]
    values = values or [value for key, value in measures if key.strip().casefold() == name.casefold()]
    texts = {"nan" if value is None else str(value) for value in values}
    if len(texts) > 1:
        raise EvaluatorError(
            f"The evaluator wrote {quote_value(name)} more than once: {format_examples(sorted(texts))}."
        )
    for text in texts:
        try:
            number = float(text)
        except ValueError:
            raise EvaluatorError(
                f"The evaluator's {quote_value(name)} is {quote_value(text)}, which is not a number."
            ) from None
        return Interval(number if math.isfinite(number) else None, None, None)
    return None


def read_measures(directory: Path, convention: str) -> Iterator[tuple[str, object]]:
    """Yield the name and value of each measure in the result file of `convention` in `directory`."""
    file_names = RESULT_FILES[convention]
    path = next((directory / name for name in file_names if (directory / name).is_file()), None)
    if path is None:
        raise InputError(f"It has no {' or '.join(file_names)}.")
    if path.stat().st_size > MAX_RESULT_BYTES:
        raise InputError(f"{path.name} is larger than {MAX_RESULT_BYTES:,} bytes.")
    with open_text(path) as file:
        text = file.read()
    if path.suffix == ".json":
        yield from _parse_scores_json(text)
    elif path.suffix == ".txt":
        yield from _parse_scores_text(text)
    else:
        yield from _parse_prototext(text)


def _parse_scores_text(text: str) -> Iterator[tuple[str, object]]:
    """Yield the measures in `text`, the contents of scores.txt.

    Codabench reads that file as YAML, so it can hold a flow mapping, quotes, comments and `.nan`. A YAML parser would
    reject CodaLab's `key:value` lines and hide duplicate keys.
    """
    text = text.strip()
    is_flow_mapping = text.startswith("{") and text.endswith("}")
    for pair in _FLOW_ENTRY.findall(text[1:-1]) if is_flow_mapping else text.splitlines():
        key, colon, value = _TRAILING_COMMENT.sub(r"\1", pair).rpartition(":")
        if colon:
            value = value.strip().strip("\"'")
            yield _unquote(key.strip()), _YAML_CONSTANTS.get(value.lower(), value)


def _unquote(key: str) -> str:
    if len(key) > 1 and key[0] == key[-1] == "'":
        return key[1:-1].replace("''", "'")
    if key.startswith('"'):
        with suppress(ValueError):
            return str(json.loads(key))
    return key


def _parse_scores_json(text: str) -> Iterator[tuple[str, object]]:
    try:
        scores = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(t"scores.json is not valid JSON: {error}.") from None
    if not isinstance(scores, dict):
        raise InputError('scores.json must be one object, such as {"accuracy": 0.79}.')
    yield from scores.items()


def _parse_prototext(text: str) -> Iterator[tuple[str, object]]:
    tokens: list[str] = []
    for token in _PROTOTEXT_TOKEN.findall(text):
        if token in "{<":
            tokens = []
        elif token in "}>":
            fields = dict(zip(tokens[::2], tokens[1::2], strict=False))
            if "key" in fields and "value" in fields:
                yield fields["key"], fields["value"]
            tokens = []
        elif token[0] != "#":
            tokens.append(re.sub(r"\\(.)", r"\1", token[1:-1]) if token[0] in "\"'" else token)
