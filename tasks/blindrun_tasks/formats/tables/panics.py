"""Handling the panics of the readers that are written in Rust."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_STDERR_LOCK = threading.Lock()


def is_panic(error: BaseException) -> bool:
    """Return whether `error` is a Rust panic. PyO3 raises one as a BaseException subclass that cannot be imported."""
    return type(error).__name__ == "PanicException"


@contextmanager
def discard_stderr() -> Iterator[None]:
    """Redirect file descriptor 2 to the null device. Rust prints each panic there, even one that is caught."""
    with _STDERR_LOCK, os.fdopen(os.dup(2), "wb") as original, Path(os.devnull).open("wb") as null:
        os.dup2(null.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 2)
