"""The file SHA256SUMS of an archive."""

from pathlib import Path

from blindrun.core.digests import compute_sha256


def write_checksums(root: Path) -> None:
    """Write the digests of all files below `root` to its SHA256SUMS, in the format of `sha256sum -c`."""
    files = sorted(path for path in root.rglob("*") if path.is_file())
    checksums = "".join(f"{compute_sha256(path)}  {path.relative_to(root).as_posix()}\n" for path in files)
    (root / "SHA256SUMS").write_bytes(checksums.encode())
