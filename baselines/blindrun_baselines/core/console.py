"""Console output: status messages on stderr, and results on stdout."""

import sys


def print_status(message: str) -> None:
    print(message, file=sys.stderr)


def print_result(text: str) -> None:
    """Print `text` to stdout, and replace the characters that its encoding cannot represent."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding), end="")
