"""Loading a user's system or augmenter by its reference, `file.py:name` or `module:name`."""

import hashlib
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from pkgutil import resolve_name
from typing import Any


def load_object(reference: str) -> Any:
    """Return the object that `reference` names.

    A file is compiled from its source, never from stale bytecode, and is registered in `sys.modules`, as dataclasses
    require, under the digest of that source.
    """
    filename, _, attribute = reference.rpartition(":")
    if not filename.endswith(".py"):
        return resolve_name(reference)
    source = Path(filename).read_bytes()
    spec = spec_from_file_location(f"blindrun_experiment_{hashlib.sha256(source).hexdigest()}", filename)
    assert spec is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    exec(compile(source, filename, "exec"), vars(module))
    return getattr(module, attribute)
