"""Exporting a git commit on the participant's machine. The site never runs git, and fetches no repository."""

import re
import shutil
import subprocess
from pathlib import Path

from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.errors import InputError

REMOTE_PATTERN = re.compile(r"(https?|ssh|git|file)://.+|[\w.-]+@[\w.-]+:.+")
SUBMODULE_MODE = "160000"


def export_commit(source: str, revision: str, output_path: Path) -> None:
    """Write the commit `revision` to the zip `output_path`, whose directory also holds a fetched repository.

    `source` is a repository's URL, or a directory in a local one. Only that directory's files are exported.
    """
    if shutil.which("git") is None:
        raise InputError("--git-ref needs the `git` command. Install it, or submit the directory without the option.")
    if not revision or revision.startswith("-"):
        raise InputError(f"--git-ref must be a tag, a branch or a commit; got {quote_value(revision)}.")
    directory = Path(source)
    if not directory.is_dir():
        if not REMOTE_PATTERN.fullmatch(source):
            raise InputError(f"With --git-ref, the source must be a directory or a repository's URL; got {source!r}.")
        (directory := output_path.with_name("repository")).mkdir()
        _run_git(directory, "init", "--quiet", "--bare")
        _run_git(directory, "fetch", "--quiet", "--depth=1", "--no-tags", "--", source, revision)
        revision = "FETCH_HEAD"
    try:
        commit = _run_git(directory, "rev-parse", "--verify", f"{revision}^{{commit}}").strip()
    except InputError as error:
        raise InputError(f"{source} has no commit {quote_value(revision)}. {error}") from None
    for entry in _run_git(directory, "ls-tree", "-r", "-z", commit).split("\0"):
        if entry.startswith(SUBMODULE_MODE):
            raise InputError(
                f"The commit has the submodule {quote_value(entry.partition('\t')[2])}, whose files it does not "
                "contain. Check the commit out with its submodules, and submit the directory without --git-ref."
            )
    _run_git(directory, "archive", "--format=zip", "--prefix=code/", f"--output={output_path.absolute()}", commit)


def _run_git(directory: Path, *arguments: str) -> str:
    process = subprocess.run(["git", *arguments], cwd=directory, capture_output=True, text=True, errors="replace")
    if process.returncode:
        raise InputError(f"`git {arguments[0]}` failed: {process.stderr.strip()[-500:]}")
    return process.stdout
