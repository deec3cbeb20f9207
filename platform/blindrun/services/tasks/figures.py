"""The figures of a task's pages: the image files in a bundle that its README.md or its pages refer to."""

import re
from pathlib import Path, PurePosixPath

from blindrun.markdown import find_image_sources, find_invalid_formulas
from blindrun.storage import blobs
from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.spec.bundle_layout import Bundle

MAX_FIGURES = 50
MAX_FIGURE_MB = 10
CONTENT_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".svg": "image/svg+xml",
}
_SIGNATURE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF....WEBP|.*<svg", re.DOTALL)
_HIDDEN_DIRECTORIES = ("splits", "evaluator")


def store_figures(bundle: Bundle) -> tuple[dict[str, str], list[str]]:
    """Store the figures of the validated `bundle`. Return their digests by path, and notices of what will not show."""
    digests: dict[str, str] = {}
    notices = []
    texts = [bundle.readme, *(bundle.hosting.pages or {}).values()]
    sources = list(dict.fromkeys(source for text in texts for source in find_image_sources(text)))
    for source in sources[:MAX_FIGURES]:
        if problem := _find_problem(bundle.root, source):
            notices.append(f"The page cannot show the figure {quote_value(source)}: {problem}.")
        else:
            digests[source] = blobs.store_blob(bundle.root / source)
    if len(sources) > MAX_FIGURES:
        notices.append(f"README.md has {len(sources):,} figures, and the page shows the first {MAX_FIGURES}.")
    if formulas := find_invalid_formulas(bundle.readme):
        notices.append(f"The page cannot render these formulas, and shows their source: {format_examples(formulas)}.")
    return digests, notices


def get_content_type(source: str) -> str | None:
    return CONTENT_TYPES.get(PurePosixPath(source).suffix.lower())


def _find_problem(root: Path, source: str) -> str | None:
    """Return why the image `source` of the bundle at `root` cannot be published, or None if it can."""
    if "//" in source or source.startswith("data:"):
        return "pages load only the bundle's own files, so add it to the bundle"
    first_part = source.partition("/")[0]
    if first_part in ("", "..") or first_part.casefold() in _HIDDEN_DIRECTORIES:
        return "it must be inside the bundle, and outside splits/ and evaluator/"
    if not (path := root / source).is_file():
        return "the bundle has no such file"
    if path.stat().st_size > MAX_FIGURE_MB << 20:
        return f"it is larger than {MAX_FIGURE_MB} MB"
    with path.open("rb") as stream:
        is_image = get_content_type(source) and _SIGNATURE.match(stream.read(4096))
    return None if is_image else "expected a PNG, JPEG, GIF, WebP or SVG file"
