"""A phase's times as text, for the API and hosting.yaml."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from blindrun.core.errors import RuleViolationError
from blindrun.services.tasks.phases import parse_local_time
from blindrun_tasks.core.formatting import quote_value

TIME_FIELDS = ("opens_at", "closes_at")
_TIME_WITH_OFFSET_PATTERN = re.compile(r"2\d{3}-.*:.*(Z|[-+]\d\d:?\d\d)", re.ASCII)
_list_time_zones = cache(available_timezones)


def check_time_zone(time_zone: str) -> str:
    """Return `time_zone`. Raise RuleViolationError unless it is an IANA name."""
    if time_zone not in _list_time_zones():
        raise RuleViolationError(
            "Invalid value for `time_zone`: expected a name such as UTC or Europe/Rome, or Etc/GMT+12 for "
            f"Anywhere on Earth; got {quote_value(time_zone)}."
        )
    return time_zone


def parse_phase_time(name: str, text: str | None, time_zone: str) -> datetime | None:
    """Parse `text`, the value of the field `name`: a local time in `time_zone`, a time with an offset, or empty."""
    if not text:
        return None
    if _TIME_WITH_OFFSET_PATTERN.fullmatch(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text).astimezone(UTC)
    try:
        return parse_local_time(text, time_zone, closing=name == "closes_at")
    except RuleViolationError as error:
        raise RuleViolationError(f"Invalid value for `{name}`: {quote_value(text)}. {error}") from None


def format_phase_time(name: str, timestamp: datetime | None, time_zone: str) -> str | None:
    """Return the shortest text that `parse_phase_time` reads as `timestamp`, to the second."""
    if timestamp is None:
        return None
    local_time = timestamp.astimezone(ZoneInfo(time_zone)).replace(microsecond=0)
    for text in (f"{local_time:%Y-%m-%d %H:%M}", f"{local_time:%Y-%m-%d %H:%M:%S}"):
        with suppress(RuleViolationError):
            parsed = parse_phase_time(name, text, time_zone)
            if parsed and parsed.timestamp() // 1 == timestamp.timestamp() // 1:
                return text
    return local_time.isoformat()
