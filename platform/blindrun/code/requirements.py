"""Validation of a requirements.txt. The resolver gets only what this module has parsed and written again."""

import codecs
import re
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.errors import InputError

MAX_REQUIREMENTS_BYTES = 2 << 20
MAX_REQUIREMENT_COUNT = 500
MAX_REQUIREMENT_CHARACTERS = 500
HASH_OPTION = " --hash=sha256:"
HASH_PATTERN = re.compile(r"\s--hash[= ]sha256:([0-9a-f]{64})(?!\S)")
# Without the characters of a URL, a path or a variable. A marker's strings may otherwise hold any.
ALLOWED_PATTERN = re.compile(r"""[A-Za-z0-9][\w .\-\[\],;<>=!~*+()'"]*""", re.ASCII)
FILE_SUFFIXES = (".whl", ".zip", ".tar", ".gz", ".tgz", ".bz2", ".tbz", ".xz", ".txz", ".zst", ".egg")


def read_requirements(path: Path) -> str:
    """Return `parse_requirements` of the file at `path`. PowerShell writes `pip freeze` as UTF-16."""
    if (size := path.stat().st_size) > MAX_REQUIREMENTS_BYTES:
        raise InputError(f"requirements.txt must have at most {MAX_REQUIREMENTS_BYTES:,} bytes; got {size:,}.")
    content = path.read_bytes()
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return parse_requirements(content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace"))


def parse_requirements(text: str) -> str:
    """Return the requirements in `text`, normalised and sorted, one on each line with its hashes.

    Raise InputError for anything but a package's name with extras, versions, a marker and SHA-256 hashes.
    """
    requirements: set[str] = set()
    fragments: list[str] = []
    for line_number, line in enumerate([*re.split(r"\r\n?|\n", text), ""], 1):
        content = re.split(r"(?:^|\s)#", line, maxsplit=1)[0].strip()
        fragments.append(content.removesuffix("\\"))
        if content.endswith("\\"):
            continue
        if joined := " ".join(" ".join(fragments).split()):
            requirements.add(_parse_line(joined, line_number - len(fragments) + 1))
        fragments.clear()
        if len(requirements) > MAX_REQUIREMENT_COUNT:
            raise InputError(f"requirements.txt must have at most {MAX_REQUIREMENT_COUNT} requirements.")
    return "".join(f"{requirement}\n" for requirement in sorted(requirements))


def split_hashes(line: str) -> tuple[Requirement, set[str]]:
    """Return the requirement and the hashes in a `line` that `parse_requirements` returned."""
    requirement, *hashes = line.split(HASH_OPTION)
    return Requirement(requirement), set(hashes)


def _parse_line(line: str, line_number: int) -> str:
    def create_error(problem: str) -> InputError:
        return InputError(
            f"requirements.txt, line {line_number}: {quote_value(line)} {problem}. Name packages and versions, as in "
            "numpy>=2: they come from the site's package index, as wheels. Put other code in the directory itself."
        )

    text = HASH_PATTERN.sub("", line).strip()
    if text.startswith("-") or " -" in text:
        raise create_error("has an option, and only --hash=sha256:… is allowed")
    if re.search(r"[@/\\:]", text) or text.startswith((".", "~")):
        raise create_error("names a URL or a path")
    if len(text) > MAX_REQUIREMENT_CHARACTERS or not ALLOWED_PATTERN.fullmatch(text):
        raise create_error("is not a valid requirement")
    try:
        requirement = Requirement(text)
    except InvalidRequirement, RecursionError:
        raise create_error("is not a valid requirement") from None
    if requirement.name.lower().endswith(FILE_SUFFIXES):
        raise create_error("names a file")
    requirement.name = canonicalize_name(requirement.name)
    return HASH_OPTION.join([str(requirement), *sorted(set(HASH_PATTERN.findall(line)))])
