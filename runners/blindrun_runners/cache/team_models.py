"""Models that a team has uploaded. They are stored in the hub's cache layout too, so that they load by name.

The revision of such a model is the SHA-256 of its tar file, whereas that of a hub model is a commit.
"""

import tarfile
from pathlib import Path

TEAM_MODEL_PREFIX = "team/"
COMMIT_LENGTH = 40


def unpack_team_model(archive: Path, digest: str, directory: Path) -> None:
    """Extract the model tar `archive`, whose SHA-256 is `digest`, into `directory` as one model of the hub's cache."""
    commit = digest[:COMMIT_LENGTH]  # transformers expects a snapshot to be named like a commit
    with tarfile.open(archive, "r:") as tar:
        tar.extractall(directory / "snapshots" / commit, filter="data")
    (directory / "refs").mkdir()
    (directory / "refs" / "main").write_text(commit)
