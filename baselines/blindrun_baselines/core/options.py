"""A system's options: its typed fields, their limits, and `--set KEY=VALUE`."""

import argparse
import math
from collections.abc import Mapping
from dataclasses import field, fields
from typing import Any, Literal, get_args, get_origin, get_type_hints

from blindrun_baselines.core.errors import BaselineError

BOOLEAN_VALUES = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
TYPE_DESCRIPTIONS = {bool: "true or false", int: "an integer", float: "a number such as 0.5"}
MIN_POSITIVE = 1e-12  # the `low` of an option that must be above 0


def option[T](default: T, description: str, *, low: float = 0, high: float = math.inf) -> Any:
    """Return a dataclass field with a help text. A number must be finite and in the range `low` to `high`."""
    return field(default=default, metadata={"description": description, "low": low, "high": high})


def get_defaults(system: Any) -> dict[str, Any]:
    return {option_field.name: option_field.default for option_field in fields(system)}


def describe_options(system: Any) -> list[tuple[str, str]]:
    """Return (KEY=DEFAULT, help text with the choices) for each option of the dataclass `system`."""
    types, lines = get_type_hints(system), []
    for option_field in fields(system):
        default = str(option_field.default).lower() if isinstance(option_field.default, bool) else option_field.default
        choices = (
            f" ({', '.join(_get_choices(types[option_field.name]))})" if _get_choices(types[option_field.name]) else ""
        )
        lines.append((f"{option_field.name}={default}", option_field.metadata.get("description", "") + choices))
    return lines


def validate_options(system: Any) -> None:
    """Raise BaselineError if an option of `system` is outside its choices or its range."""
    types = get_type_hints(type(system))
    for option_field in fields(system):
        value, option_type = getattr(system, option_field.name), types[option_field.name]
        if _get_choices(option_type) and value not in _get_choices(option_type):
            raise BaselineError(
                f"{option_field.name} must be one of {', '.join(_get_choices(option_type))}, not {value!r}."
            )
        low, high = option_field.metadata.get("low", 0), option_field.metadata.get("high", math.inf)
        if option_type in (int, float) and not (low <= value <= high and value < math.inf):
            lower_limit = "above 0" if low == MIN_POSITIVE else f"of at least {low}"
            upper_limit = f" and at most {high}" if high < math.inf else ""
            raise BaselineError(f"{option_field.name} must be a number {lower_limit}{upper_limit}, not {value!r}.")


def configure[T](system_class: type[T], settings: Mapping[str, str]) -> T:
    """Return an instance of `system_class`, with the strings in `settings` converted to its options' types."""
    default_values, types = get_defaults(system_class), get_type_hints(system_class)
    settings = {key.strip().lower().replace("-", "_"): text for key, text in settings.items()}
    if unknown := sorted(settings.keys() - default_values.keys()):
        raise BaselineError(f"There is no option {unknown[0]!r}. The options are {', '.join(default_values)}.")
    return system_class(**{key: _convert_value(key, text, types[key]) for key, text in settings.items()})


def add_set_flag(command: argparse.ArgumentParser) -> None:
    command.add_argument("--set", type=_parse_setting, nargs="+", action="extend", default=[], metavar="KEY=VALUE")


def _parse_setting(text: str) -> tuple[str, str]:
    key, separator, value = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, got {text!r}")
    return key.strip().lower(), value


def _get_choices(option_type: Any) -> tuple[str, ...]:
    return get_args(option_type) if get_origin(option_type) is Literal else ()


def _convert_value(key: str, text: str, option_type: Any) -> Any:
    if _get_choices(option_type):
        return text.strip().lower().replace("_", "-")
    try:
        return BOOLEAN_VALUES[text.lower()] if option_type is bool else option_type(text)
    except KeyError, ValueError:
        raise BaselineError(f"{key} must be {TYPE_DESCRIPTIONS[option_type]}, not {text!r}.") from None
