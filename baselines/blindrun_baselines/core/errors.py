"""The exception for user errors."""


class BaselineError(Exception):
    """Invalid input or an invalid option. The message says how to fix it."""
