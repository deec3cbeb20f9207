"""The declaration of a source's import function, with its options and its downloadable release."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from blindrun_tasks.sources.base.draft import PreparationReport
from blindrun_tasks.sources.base.options import Options

type ImportFunction = Callable[[Path, Path, Options], PreparationReport]

# The options that `assembly.assemble` applies.
ASSEMBLY_OPTIONS = ("label_map", "positive", "group_column", "slices", "seed", "title")
# The options of a corpus of tables whose test set and truth may be separate releases.
RELEASE_OPTIONS = ("test", "truth", "test_share", *ASSEMBLY_OPTIONS, "public_labels", "encoding")
# The same for line-based files, which have no named columns.
LINE_RELEASE_OPTIONS = tuple(name for name in RELEASE_OPTIONS if name not in ("group_column", "slices"))


@dataclass(frozen=True)
class Release:
    """The files of an openly published corpus, at a pinned commit."""

    base_url: str
    checksums: Mapping[str, str]  # SHA-256 by relative path


@dataclass(frozen=True)
class Importer:
    """An import function, with the names of the `Options` fields that it accepts."""

    function: ImportFunction
    option_names: tuple[str, ...]
    release: Release | None

    def __call__(self, path: Path, output: Path, options: Options) -> PreparationReport:
        return self.function(path, output, options)


def declare_importer(*option_names: str, release: Release | None = None) -> Callable[[ImportFunction], Importer]:
    """Return a decorator that declares the options of an import function, in the order of its flags and form fields.

    Every source also accepts `resources`. With `release`, its command has --download.
    """
    return partial(Importer, option_names=(*option_names, "resources"), release=release)
