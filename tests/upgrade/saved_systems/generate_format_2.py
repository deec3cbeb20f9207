"""Write format_2.tar.xz: the systems of format_1.tar.xz, loaded and saved again.

The committed archive pins format 2, so do not regenerate it to make a test pass. Run this in the repository's root:

    .venv/bin/python -m tests.upgrade.saved_systems.generate_format_2
"""

import shutil
import tarfile
import tempfile
from pathlib import Path

from blindrun_baselines.systems import System
from tests.upgrade.saved_systems import custom_systems  # noqa: F401


def main():
    with tempfile.TemporaryDirectory() as directory:
        with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
            archive.extractall(directory)
        shutil.rmtree(Path(directory, "api/custom-forest"))
        for path in list(Path(directory).rglob("system.pickle")):
            System.load(path.parent).save(path.parent)
        with tarfile.open(Path(__file__).with_name("format_2.tar.xz"), "w:xz") as archive:
            for name in ("api", "command"):
                archive.add(Path(directory, name), name)


if __name__ == "__main__":
    main()
