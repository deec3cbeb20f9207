"""A team's own models, from the browser and the command line into real containers."""

import json
import random
import subprocess
import zipfile

from playwright.sync_api import expect

from tests.e2e.test_browser_upload import SETUP_SCRIPT
from tests.support.bundles import GOOD_COMMAND, SMALL_STAGE_LIMITS, write_bundle
from tests.support.images import write_busybox_archive
from tests.support.live_site import BLINDRUN, PASSWORD, build_clean_environment
from tests.support.navigation import click_and_load


def build_check_command(name, expected_config):
    """Return a command that fails unless the model `team/name` is mounted read-only, with `expected_config`."""
    directory = f"$HF_HUB_CACHE/models--team--{name}"
    config = f"{directory}/snapshots/$(cat {directory}/refs/main)/config.json"
    return f'test "$(cat {config})" = {expected_config} && ! touch {config}'


def test_uploaded_models_are_mounted_by_worker_and_try(production_site, open_page, docker_host, tmp_path):
    site, image = production_site, write_busybox_archive(tmp_path / "image.tar")
    bundle = write_bundle(tmp_path / "yes-no" / "bundle", limits=SMALL_STAGE_LIMITS)
    token = site.run_python(
        SETUP_SCRIPT.format(password=PASSWORD, bundle=str(bundle), archive=str(image))
        + "from blindrun.services.tokens import create_token\nresult = create_token(owner, name='test')"
    )
    environment = build_clean_environment(
        DOCKER_HOST=docker_host,
        XDG_CACHE_HOME=str(tmp_path / "cache"),
        BLINDRUN_URL=site.url,
        BLINDRUN_TOKEN=token,
        BLINDRUN_CLIENT_HOME=str(tmp_path / "client"),
    )

    def run_command(*arguments, exit_code=0):
        process = subprocess.run([*BLINDRUN, *arguments, "--json"], env=environment, capture_output=True, text=True)
        assert process.returncode == exit_code, process.stderr
        assert "held in memory" not in process.stderr
        return process.stderr if exit_code else json.loads(process.stdout)

    with zipfile.ZipFile(archive_path := tmp_path / "model.zip", "w") as archive:
        archive.writestr("best/config.json", "1")
        archive.writestr("best/weights", random.Random(0).randbytes(17 << 20))
    page = open_page(site.url)
    page.goto("/tasks/yes-no/team/")
    page.get_by_label("Email").fill("owner@example.org")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    click_and_load(page.get_by_role("link", name="Models"))

    def upload_in_browser(name, path):
        page.get_by_label("Name").fill(name)
        page.get_by_label("Model archive").set_input_files(path)
        page.get_by_role("button", name="Upload").click()

    upload_in_browser("notes", bundle / "task.yaml")
    expect(page.get_by_role("alert")).to_contain_text("must be a zip, tar or tar.gz")
    page.route(f"**?offset={16 << 20}", lambda route: route.abort())
    upload_in_browser("browser", archive_path)
    expect(page.get_by_text("Trying again")).to_be_visible()
    page.reload()
    page.unroute_all()
    expect(page.locator("#models .tag")).to_have_text(["uploading", "rejected"])
    offsets = []
    page.on("request", lambda request: request.method == "PUT" and offsets.append(request.url.rpartition("=")[2]))
    upload_in_browser("browser", archive_path)
    expect(page.get_by_role("link", name="Download: team/browser")).to_be_visible()
    assert offsets == [str(16 << 20)]

    (directory := tmp_path / "checkpoint").mkdir()
    (directory / "config.json").write_text("2")
    model = run_command("model", "upload", "yes-no", "directory", directory)
    assert (model["name"], model["revision"]) == ("team/directory", model["sha256"])
    run_command("model", "delete", "yes-no", "team/notes")
    assert [model["name"] for model in run_command("model", "list", "yes-no")["models"]] == [
        "team/browser",
        "team/directory",
    ]

    check = f"{build_check_command('browser', 1)} && {build_check_command('directory', 2)}"
    stage_command = f"{check} && grep -q 'tira-data/output ext4' /proc/mounts && echo trained > $outputDir/weights"
    models = ["--model", "team/browser", "--model", "team/directory"]
    with site.run_worker("one"):
        submit = ["submit", "yes-no", image, *models, "--wait", "--command"]
        stage = run_command(*submit, stage_command, "--training")
        command = f"{check} && grep -q trained $inputRun/weights && {GOOD_COMMAND}"
        submission = run_command(*submit, command, "--parent", str(stage["id"]))
    assert [run["status"] for run in submission["runs"]] == ["finished", "finished"]
    assert len(list((tmp_path / "one").rglob("model-*"))) == 2
    assert "cannot be deleted" in run_command("model", "delete", "yes-no", "browser", exit_code=1)

    models[-1] += f"={directory}"
    result = run_command("try", bundle.parent, "--image", image, *models, "--training", "--command", stage_command)
    assert result["output"] == {"weights": 8}
