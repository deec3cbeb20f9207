"""A competition's scoring program: its root directory, and the packages that it imports. It is parsed, never run."""

import ast
import sys
import warnings
from pathlib import Path

from blindrun_tasks.core.formatting import format_examples
from blindrun_tasks.formats.writers import write_text
from blindrun_tasks.sources.generic.codabench.files import FileSet

MAX_PARSED_BYTES = 2 << 20
# By module name. No other name is guessed, because an unrelated package can have it.
_PACKAGES = {
    **{
        name: name for name in ("numpy", "scipy", "pandas", "matplotlib", "seaborn", "nltk", "tqdm", "jinja2", "psutil")
    },
    **{name: name for name in ("seqeval", "sacrebleu", "jsonlines", "jsonschema", "networkx", "lxml", "h5py", "six")},
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
    "PIL": "pillow",
    "rouge_score": "rouge-score",
}
_TORCH_MODULES = {"torch", "transformers"}  # in the runtime `torch`


def select_program(files: FileSet) -> FileSet:
    """Return `files` relative to the outermost directory with a metadata file, or none if there is no such file."""
    roots = [path.parent for path in files if path.name in ("metadata", "metadata.yaml")]
    if not roots:
        return {}
    root = min(roots, key=lambda path: len(path.parts))
    return {path.relative_to(root): file for path, file in files.items() if path.is_relative_to(root)}


def declare_dependencies(directory: Path, notices: list[str]) -> str:
    """Write a requirements.txt for the program in `directory` unless it has one, and return its runtime's name."""
    modules, unparsed_names, remaining_bytes = set(), [], MAX_PARSED_BYTES
    paths = sorted(path for path in directory.rglob("*.py") if path.is_file())
    for path in paths:
        remaining_bytes -= path.stat().st_size
        if remaining_bytes < 0 or (imported := _list_imports(path)) is None:
            unparsed_names.append(path.name)
        else:
            modules.update(imported)
    modules -= {part for path in paths for part in path.relative_to(directory).with_suffix("").parts}
    modules -= sys.stdlib_module_names
    if unparsed_names:
        notices.append(f"The scoring program's {format_examples(unparsed_names)} is too large, or is not Python 3.")
    if not (directory / "requirements.txt").exists():
        if packages := sorted(_PACKAGES[module] for module in modules & _PACKAGES.keys()):
            write_text(directory / "requirements.txt", [f"{package}\n" for package in packages])
            notices.append(f"evaluator/program/requirements.txt lists {', '.join(packages)}. Pin their versions there.")
        if unknown := sorted(modules - _PACKAGES.keys() - _TORCH_MODULES):
            notices.append(
                f"The scoring program imports {format_examples(unknown, 20)}. "
                "Add the packages to evaluator/program/requirements.txt."
            )
    return "torch" if modules & _TORCH_MODULES else ""


def _list_imports(path: Path) -> list[str] | None:
    """Return the top-level modules that the file at `path` imports, or None if it cannot be parsed."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module and not node.level]
    return [name.partition(".")[0] for name in names]
