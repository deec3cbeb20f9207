"""Formatting and sanitising of text and numbers."""

_SIGNIFICANT_DIGITS = 6
_MAX_FIXED_POINT_MAGNITUDE = 1e12


def sanitise_for_database(text: str) -> str:
    """Return `text` with NUL and lone surrogates replaced. PostgreSQL rejects both, and a container can print both."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()


def format_score(value: float | None, decimals: int) -> str:
    """Format `value` as `format_number` does, or as "undefined" if it is None."""
    return "undefined" if value is None else format_number(value, decimals)


def format_number(number: float, decimals: int) -> str:
    """Format `number` with `decimals` digits.

    If it exceeds 1 in magnitude, 2 or 3 means that it was rounded to that many significant digits, so no padding is
    added. Otherwise, decimals past the sixth significant digit are dropped, since a published score has none.
    """
    if (magnitude := abs(number)) <= 1:
        return f"{number:.{decimals}f}"
    if magnitude >= _MAX_FIXED_POINT_MAGNITUDE:
        return f"{number:.{_SIGNIFICANT_DIGITS}g}"
    if decimals in (2, 3):
        return f"{number:.12g}"
    return f"{number:.{min(decimals, max(_SIGNIFICANT_DIGITS - len(str(int(magnitude))), 0))}f}"
