"""Write the fixtures of release 0.1.0 into the parent directory.

This runs only against that release, on Linux on amd64 with gcc, and needs no Docker engine:

    git worktree add ../blindrun-0.1.0 3eba9f0
    cd ../blindrun-0.1.0 && make install-dev PYTHON=python3.11
    PYTHONPATH=. .venv/bin/python CURRENT_CHECKOUT/tests/upgrade/releases/0.1.0/generator

The data is synthetic and seeded. Secrets, salts and tokens are new on each run, and belong to no real site.
"""

import io
import json
import lzma
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from blindrun_tasks.archives import write_zip
from synthetic_bundles import write_bundles, write_image, write_predictions

from blindrun.server import setup

OUTPUT_DIRECTORY = Path(__file__).resolve().parents[1]
KINDS = ("classification", "bias", "profiling", "network", "evaluator")


def run_command(*arguments, cwd):
    command = [sys.executable, "-m", "blindrun", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE).stdout


def write_archive(name, root, members):
    """Write the `members` of `root` to the output directory as the tar.xz `name`, without their owners."""

    def remove_owner(member):
        member.uid, member.gid, member.uname, member.gname, member.mtime = 0, 0, "", "", int(member.mtime)
        return member

    with tarfile.open(OUTPUT_DIRECTORY / name, "w:xz", preset=9 | lzma.PRESET_EXTREME) as archive:
        for member in members:
            archive.add(root / member, member, filter=remove_owner)


def write_offline_files(directory):
    """Write bundles/ and predictions/, and return the results of `score` and `compare` on them."""
    write_bundles(directory / "bundles", directory / "sources", write_image(directory))
    for name, letters in (("a", "basebalm"), ("b", "bookcase")):
        (directory / "predictions/evaluator" / name).mkdir(parents=True)
        (directory / "predictions/evaluator" / name / "answers.txt").write_text(letters)
    commands = []
    for kind in KINDS[:-1]:
        bundle = directory / "bundles" / kind
        paths = [f"predictions/{kind}/{name}/predictions.jsonl" for name in "ab"]
        for path, error_rate in zip(paths, (0.1, 0.3), strict=True):
            write_predictions(bundle, "test", error_rate, directory / path)
        with bundle.with_suffix(".zip").open("wb") as stream:
            write_zip(stream, bundle, bundle.rglob("*"))
        track = ["--track", "topic"] if kind == "classification" else []
        commands += [
            ["score", f"bundles/{kind}.zip", paths[0], "--json"],
            ["compare", f"bundles/{kind}.zip", *paths, *track, "--json"],
        ]
    return [{"arguments": command, "output": json.loads(run_command(*command, cwd=directory))} for command in commands]


def write_site(directory):
    """Write home/, backup.tar and frozen-results.zip, and return the site's credentials and responses."""
    setup.start_django(directory / "home", SITE_URL="http://testserver")
    setup.migrate()
    from django.conf import settings
    from django.db import connection
    from django.test import Client
    from recording import record_api, record_downloads, record_pages
    from site_history import SiteHistory

    from blindrun import blobs
    from blindrun.operations.backup import back_up

    setup.enrol_local_workers()
    history = SiteHistory(directory)
    frozen_results = history.add_votes_task()
    for kind in KINDS:
        history.add_task_of_kind(kind)
    history.create_task("queue", slug="draft", published=False)
    history.add_active_runs()
    credentials = history.create_credentials()

    client = Client()
    client.cookies[settings.SESSION_COOKIE_NAME] = credentials["organiser_session"]
    expected = {
        "credentials": credentials,
        "api": record_api(credentials["tokens"]),
        "pages": record_pages(client),
        "downloads": record_downloads(client, frozen_results),
    }
    with blobs.read(frozen_results.archive) as stream:
        (directory / "frozen-results.zip").write_bytes(stream.read())
    back_up(backup := io.BytesIO())
    (directory / "backup.tar").write_bytes(backup.getvalue())
    connection.close()
    shutil.copytree(directory / "home", directory / "stopped/home")

    # The stored site keeps these runs active. Completing them now gives the scores to expect after the upgrade.
    history.complete_active_runs()
    board = client.get("/api/tasks/queue/leaderboard").json()
    expected["completed_run_metrics"] = {row["team"]: row["metrics"] for row in board["rows"]}
    return expected


def write_fixtures():
    os.environ["BLINDRUN_SHARE_READS_ABOVE"] = "0"
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        expected = {"commands": write_offline_files(directory)} | write_site(directory)
        bundles = [f"bundles/{kind}.zip" for kind in KINDS[:-1]]
        shutil.rmtree(directory / "home")
        (directory / "stopped/home").rename(directory / "home")
        members = ["home", "backup.tar", "frozen-results.zip", *bundles, "bundles/evaluator", "predictions"]
        write_archive("stored-data.tar.xz", directory, members)
    (OUTPUT_DIRECTORY / "expected.json.xz").write_bytes(lzma.compress(json.dumps(expected, indent=1).encode()))


if __name__ == "__main__":
    write_fixtures()
