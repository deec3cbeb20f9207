"""Reading code from a directory, a zip or a git commit, and uploading the files that the site does not have."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from blindrun.client.api_client import ApiClient, SiteError, retry_until_timeout
from blindrun.client.terminal import print_status
from blindrun.code.archives import CodeFiles, open_code_zip, write_code_zip
from blindrun.code.git import export_commit
from blindrun.code.selection import select_files
from blindrun.core.digests import compute_sha256
from blindrun.core.errors import ErrorCode
from blindrun.core.schemas.code import CodeArchiveOut, CodeListingOut
from blindrun_tasks.core.formatting import format_count
from blindrun_tasks.errors import InputError


@contextmanager
def open_code(source: str, git_ref: str = "", *, max_bytes: int) -> Iterator[CodeFiles]:
    """Yield the files of `source`: a directory or a zip or, with `git_ref`, a repository."""
    path = Path(source)
    if not git_ref and path.is_dir():
        yield CodeFiles(select_files(path, max_bytes=max_bytes, in_repository=True))
        return
    with tempfile.TemporaryDirectory(prefix="blindrun-") as temporary_directory:
        if git_ref:
            export_commit(source, git_ref, path := Path(temporary_directory, "commit.zip"))
        elif not path.is_file():
            raise InputError(f"There is no directory or zip file {source}. A repository's URL needs --git-ref.")
        with open_code_zip(path, max_bytes=max_bytes) as code:
            yield code


def upload_code(client: ApiClient, task_path: str, code: CodeFiles) -> CodeArchiveOut:
    """Store `code` on the site, as a delta to the team's most similar recent archive if there is one."""
    digests = {name: compute_sha256(path) for name, path in code.files.items()}

    def find_changes(base: CodeListingOut | None) -> dict[str, Path]:
        return {name: path for name, path in code.files.items() if not base or base.files.get(name) != digests[name]}

    def upload_delta(base: CodeListingOut | None) -> CodeArchiveOut:
        changes, removed_names = find_changes(base), sorted(base.files.keys() - digests.keys()) if base else []
        with tempfile.TemporaryDirectory(prefix="blindrun-") as temporary_directory:
            path = Path(temporary_directory, "code.zip")
            write_code_zip(CodeFiles(changes, code.git_commit), path, removed_names=removed_names)
            print_status(
                f"Sending {len(changes):,} of {format_count(len(digests), 'file')} ({path.stat().st_size:,} bytes)."
            )
            parameters = {"base": base.sha256} if base else {}
            return retry_until_timeout(
                lambda: client.upload_file("POST", f"{task_path}/code", CodeArchiveOut, path, **parameters)
            )

    listings = retry_until_timeout(lambda: client.get_list(f"{task_path}/code", CodeListingOut))
    base = min([None, *listings], key=lambda base: sum(path.stat().st_size for path in find_changes(base).values()))
    try:
        return upload_delta(base)
    except SiteError as error:
        if base is None or error.code != ErrorCode.RULE_VIOLATION:  # such as a base that a teammate has just deleted
            raise
        return upload_delta(None)
