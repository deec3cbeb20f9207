"""Code submissions from a machine without Docker, against a real site, package index, workers and browser."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import zipfile
from contextlib import suppress

import httpx
import pytest
from playwright.sync_api import expect

from blindrun.services.images.baseline_images import ImageSize, build_baseline_archive
from tests.support.bundles import COPY_COMMAND, write_bundle, write_evaluator_bundle
from tests.support.images import write_busybox_archive
from tests.support.live_site import BLINDRUN, PASSWORD, Site, build_clean_environment, get_process_tree, wait_until
from tests.support.package_index import build_zip, run_package_index, write_files

SETUP_SCRIPT = """
from pathlib import Path
from blindrun.services.tokens import create_token
from tests.support.scenario import create_scenario
scenario = create_scenario(Path({bundle!r}), Path({archive!r}))
scenario.owner.set_password({password!r})
scenario.owner.save()
result = [create_token(user, name="test") for user in (scenario.owner, scenario.organiser)]
"""
ALPHA_FILES = {
    "alpha.pth": "import os; os.environ['PTH_RAN'] = 'yes'\n",
    "alpha_cli.py": "import os, numpy\ndef main(): print('alpha ran with', numpy.__file__, os.environ['PTH_RAN'])\n",
    "a_syntax_error.py": "def (",
    "a_stack_overflow.py": "-" * 100_000 + "1",
    "alpha-1.0.dist-info/entry_points.txt": "[console_scripts]\nalpha = alpha_cli:main\n",
}
EVALUATOR = """
import os, pathlib, alpha
print("Byte code:", os.path.exists(alpha.__spec__.cached))
read_words = lambda variable, name: set(pathlib.Path(os.environ[variable], name).read_text().split())
count = len(read_words("inputRun", "answers.txt") & read_words("inputDataset", "gold.txt"))
pathlib.Path(os.environ["outputDir"], "evaluation.prototext").write_text(f'measure {{ key: "Hits" value: "{count}" }}')
"""


class CodeSite:
    """A site with no Docker engine, whose admin has supplied `archive` as the baseline image of `size`."""

    def __init__(self, site, archive, size):
        self.site, self.directory = site, site.directory
        (site.home / size.file_name).symlink_to(archive)
        paths = {
            "bundle": str(write_bundle(self.directory / "bundle", limits={"time_s": 120, "memory_mb": 2048})),
            "archive": str(write_busybox_archive(self.directory / "busybox.tar")),
        }
        self.token, self.organiser_token = site.run_python(SETUP_SCRIPT.format(password=PASSWORD, **paths))
        # The client is the site's wheel, and the only program that it finds is git.
        wheel_path = self.directory / "client.whl"
        wheel_path.write_bytes(httpx.get(f"{site.url}/client/blindrun-0.1.0-py3-none-any.whl", timeout=60).content)
        zipfile.ZipFile(wheel_path).extractall(self.directory / "client")
        (self.directory / "bin").mkdir()
        (self.directory / "bin/git").symlink_to(shutil.which("git"))

    def run_command(self, *arguments, exit_code=0, **variables):
        """Run the wheel's `blindrun` with `--json`, and return its output and its messages."""
        environment = build_clean_environment(
            **{
                "PATH": str(self.directory / "bin"),
                "PYTHONPATH": str(self.directory / "client"),
                "HOME": str(self.directory),
                "BLINDRUN_URL": self.site.url,
                "BLINDRUN_TOKEN": self.token,
                **variables,
            }
        )
        command = [*BLINDRUN, *map(str, arguments), "--json"]
        process = subprocess.run(command, cwd=self.directory, env=environment, capture_output=True, text=True)
        assert process.returncode == exit_code, process.stdout + process.stderr
        return json.loads(process.stdout), process.stderr


@pytest.fixture
def without_engine(monkeypatch, tmp_path, docker_host):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")


def get_accuracy(submission):
    return submission["runs"][0]["results"][0]["metrics"]["accuracy"]["value"]


@pytest.mark.usefixtures("without_engine")
def test_code_from_directory_commit_and_browser(tmp_path, docker_host, baseline_archive, open_page):
    with run_package_index() as index, Site(tmp_path, docker_host, PACKAGE_INDEX_URL=index.url) as site:
        index.add_wheel("alpha", requires=["numpy"], files=ALPHA_FILES)
        code_site, kit = CodeSite(site, baseline_archive, ImageSize.SMALL), tmp_path / "yes-no"
        with site.run_worker("worker"):
            check_directory_and_restart(code_site, kit, index)
            check_commit(code_site, kit)
            check_browser(code_site, open_page(site.url))
            local_settings = {"DOCKER_HOST": docker_host, "BLINDRUN_PACKAGE_INDEX_URL": index.url}
            scores, log = code_site.run_command("try", kit, "--command", "alpha && python system.py", **local_settings)
            assert (scores["metrics"]["accuracy"]["value"], "alpha ran" in log) == (0.9, True)
            check_evaluator(code_site, local_settings)


def check_directory_and_restart(code_site, kit, index):
    site = code_site.site
    code_site.run_command("task", "pull", "yes-no")
    write_files(kit, {"requirements.txt": "alpha\nscikit-learn", "lexicon": random.Random(0).randbytes(300_000)})
    index.downloads_allowed.clear()
    first, messages = code_site.run_command("submit", "yes-no", kit, "--command", "alpha && python system.py")
    assert "submitted as code" in messages
    wait_until(lambda: any(path.startswith("/files/") for path in index.requests))
    for pid in get_process_tree(site.process.pid):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    site.stop()
    index.downloads_allowed.set()
    site.start()
    first, _ = code_site.run_command("logs", first["id"], "--follow")
    assert (first["status"], get_accuracy(first)) == ("finished", 0.9)
    assert re.search(r"alpha ran with /opt/blindrun/lib/numpy/\S+ yes", first["runs"][0]["log"])

    # The worker would have to download these again if it loaded more than the code's layer.
    for part in (cache := site.directory / "worker").rglob("part-*"):
        shutil.rmtree(part)
    index.requests.clear()
    (kit / "system.py").write_text((kit / "system.py").read_text() + "print('one more line')\n")
    command = "python -v -c 'import alpha' 2>&1 | grep 'code object.*alpha' && python system.py"
    second, messages = code_site.run_command("submit", "yes-no", kit, "--command", command, "--wait")
    assert "code object from '/opt/packages/lib/__pycache__/alpha." in second["runs"][0]["log"]
    assert len(list(cache.rglob("bytecode-*"))) == 1
    assert "one more line" in second["runs"][0]["log"]
    assert int(re.search(r"Sending 1 of \d+ files \((\d+) bytes", messages)[1]) < 1000
    assert index.requests == []
    assert 300_000 < sum(path.stat().st_size for path in cache.rglob("part-*/blob")) < 400_000


def check_commit(code_site, kit):
    git = ["git", "-C", kit, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in ("init -q", "add .", "commit -qm first", "tag submit-1"):
        subprocess.run([*git, *arguments.split()], check=True)
    workflow = (kit / ".github/workflows/submit.yml").read_text()
    assert "blindrun submit 'yes-no' . --git-ref HEAD --name \"${GITHUB_REF_NAME#submit-}\" --wait" in workflow
    write_files(kit, {"requirements.txt": "alpha>=2"})
    submission, _ = code_site.run_command("submit", "yes-no", kit, "--git-ref", "submit-1", "--wait")
    assert submission["code"]["git_commit"] == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    failed, _ = code_site.run_command("submit", "yes-no", kit, "--code", "--wait", exit_code=1)
    assert (failed["status"], "alpha>=2" in failed["runs"][0]["detail"]) == ("build failed", True)
    write_files(kit, {"requirements.txt": "alpha"})


def check_browser(code_site, page):
    kit, upload = code_site.directory / "yes-no", code_site.directory / "system.zip"
    files = {f"system/{name}": (kit / name).read_text() for name in ("system.py", "common.py", "tracks.json")}

    def submit_zip(requirements):
        upload.write_bytes(build_zip(files | {"system/requirements.txt": requirements}))
        page.get_by_label("Zip of code").set_input_files(upload)
        page.get_by_role("button", name="Submit").click()

    page.goto("/tasks/yes-no/submit/")
    page.get_by_label("Email").fill("owner@example.org")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    submit_zip("-e .")
    expect(page.get_by_text("requirements.txt, line 1")).to_be_visible()
    submit_zip("absent")
    expect(page.get_by_label("Build error")).to_contain_text("absent was not found")
    page.goto("/tasks/yes-no/submit/")
    expect(page.get_by_text("7 runs left")).to_be_visible()
    submit_zip("alpha")
    expect(page.locator("[data-split=hidden] .status")).to_have_text("finished")
    page.get_by_text("Installed packages").click()
    expect(page.get_by_text("alpha==1.0 --hash=sha256:")).to_be_visible()


def check_evaluator(code_site, local_settings):
    directory, organiser = code_site.directory, {"BLINDRUN_TOKEN": code_site.organiser_token}
    bundle = write_evaluator_bundle(directory / "words", "tira", script="python evaluate.py")
    (bundle / "evaluator/image.tar").unlink()
    write_files(bundle / "evaluator/program", {"evaluate.py": EVALUATOR, "requirements.txt": "alpha"})
    write_files(directory, {"answers.txt": "a\n"})
    scores, _ = code_site.run_command("score", bundle, directory / "answers.txt", **local_settings)
    assert scores["metrics"]["Hits"]["value"] == 1
    code_site.run_command("task", "push", bundle, "--slug", "words", "--publish", **organiser)
    code_site.run_command("team", "create", "words", "Owners")
    with code_site.site.run_worker("judge", "--evaluator"):
        arguments = "submit", "words", directory / "busybox.tar", "--command", COPY_COMMAND, "--wait"
        submission, _ = code_site.run_command(*arguments)
    assert submission["runs"][0]["results"][0]["metrics"]["Hits"]["value"] == 2
    assert "Byte code: True" in submission["runs"][0]["evaluator_log"]


@pytest.mark.slow
def test_torch_runtime_provides_torch_and_transformers(tmp_path, docker_host, pytestconfig):
    cache_directory = pytestconfig.cache.mkdir("full-baseline-image")
    archive = build_baseline_archive(docker_host, cache_directory, ImageSize.FULL, on_status=print)
    with Site(tmp_path, docker_host) as site, site.run_worker("worker"):
        code_site, kit = CodeSite(site, archive, ImageSize.FULL), tmp_path / "yes-no"
        code_site.run_command("task", "pull", "yes-no")
        write_files(kit, {"requirements.txt": "torch\ntransformers"})
        command = "python -c 'import torch, transformers' && python system.py"
        submission, _ = code_site.run_command(
            "submit", "yes-no", kit, "--runtime=torch", "--command", command, "--wait"
        )
    assert get_accuracy(submission) == 0.9
    assert "--hash" not in submission["code"]["lock"]
