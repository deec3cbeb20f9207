"""A one-line change to the starter kit, from `blindrun submit` to its smoke score: as code, and as an image."""

import json
import re
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import httpx

from blindrun.services.images.baseline_images import ImageSize, build_baseline_archive
from blindrun_runners.engine.docker_api import connect
from blindrun_runners.images.load import load_image
from tests.benchmarks.large_upload import MAX_TEAM_MB, SETUP_SCRIPT
from tests.benchmarks.measurements import Measurement
from tests.support import services
from tests.support.bundles import write_bundle
from tests.support.images import write_busybox_archive
from tests.support.live_site import BLINDRUN, Site, build_clean_environment, wait_until
from tests.support.package_index import run_package_index

IMAGE_CACHE_DIRECTORY = Path(".pytest_cache/d/baseline-image")  # shared with the tests


def run_benchmark(code_round_count=5, image_round_count=2):
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        directory.chmod(0o755)
        docker_host = stack.enter_context(services.run_isolated_docker())
        archive = build_baseline_archive(docker_host, IMAGE_CACHE_DIRECTORY, on_status=print)
        index = stack.enter_context(run_package_index())
        index.add_wheel("alpha", requires=["numpy"])
        site = stack.enter_context(Site(directory, docker_host, PACKAGE_INDEX_URL=index.url, MAX_TEAM_MB=MAX_TEAM_MB))
        (site.home / ImageSize.SMALL.file_name).symlink_to(archive)
        stack.enter_context(site.run_worker("bench"))
        paths = {"bundle": write_bundle(directory / "bundle"), "archive": write_busybox_archive(directory / "s.tar")}
        token = site.run_python(SETUP_SCRIPT.format(**{name: str(path) for name, path in paths.items()}))
        api = stack.enter_context(httpx.Client(base_url=site.url, headers={"Authorization": f"Bearer {token}"}))
        account = {"BLINDRUN_URL": site.url, "BLINDRUN_TOKEN": token}
        environment = build_clean_environment(
            HOME=str(directory), DOCKER_HOST=docker_host, DOCKER_BUILDKIT="0", **account
        )

        def run_command(*arguments):
            process = subprocess.run(
                [*BLINDRUN, *arguments, "--json"], cwd=directory, env=environment, capture_output=True, text=True
            )
            assert process.returncode == 0, process.stderr
            return json.loads(process.stdout), process.stderr

        def submit_change(*options):
            """Return the seconds until the API shows the smoke score, and the command's messages."""
            with (directory / "yes-no/system.py").open("a") as file:
                file.write("print()\n")
            started_at = time.perf_counter()
            submission, messages = run_command("submit", "yes-no", "yes-no", *options)

            def get_status():
                return api.get(f"/api/submissions/{submission['id']}").json()

            wait_until(lambda: not get_status()["runs"][0]["active"], timeout_s=600)
            elapsed_s = time.perf_counter() - started_at
            assert get_status()["runs"][0]["results"], get_status()
            wait_until(lambda: not get_status()["active"])
            return elapsed_s, messages

        run_command("task", "pull", "yes-no")
        (directory / "yes-no/requirements.txt").write_text("alpha\n")
        first_s, _ = submit_change("--code")
        code_rounds = [submit_change("--code") for _ in range(code_round_count)]
        base = load_image(stack.enter_context(closing(connect(docker_host))), archive, max_unpacked_bytes=1 << 32)
        image_times_s = [submit_change(f"--build-arg=BASE={base}")[0] for _ in range(image_round_count)]
        image_bytes = api.get("/api/tasks/yes-no/images").json()[0]["size"]

    code_bytes = int(re.search(r"\(([\d,]+) bytes", code_rounds[-1][1])[1].replace(",", ""))
    code_s = statistics.median(elapsed_s for elapsed_s, _ in code_rounds)
    note = f"the site's first code submission: {first_s:.1f} s"
    yield Measurement("One-line change as code: uploaded", code_bytes / 1000, "KB", at_most=100)
    yield Measurement("One-line change as code: submit to smoke score", code_s, "s", at_most=3, note=note)
    yield Measurement("One-line change as an image: uploaded", image_bytes / 2**20, "MB", note="on the same base")
    yield Measurement("One-line change as an image: build to smoke score", statistics.median(image_times_s), "s")
