"""A participant's and an organiser's commands, against a real site and worker."""

import json
import random
import signal
import subprocess

import pytest

from blindrun_runners.images.load import load_image
from tests.support import bundles
from tests.support.images import write_busybox_archive
from tests.support.live_site import BLINDRUN, Site, build_clean_environment, wait_until

CREATE_ACCOUNTS_SCRIPT = """
from blindrun.services.tokens import create_token
users = User.objects.create_superuser("organiser@example.org"), User.objects.create_user("owner@example.org")
result = [create_token(user, name="test") for user in users]
"""
CREATE_TEAMMATE_SCRIPT = """
from blindrun.services.tokens import create_token
result = create_token(User.objects.create_user("teammate@example.org"), name="test")
"""


class CliUser:
    """A logged-in user of the `blindrun` command. Calling it runs a command with `--json` and returns the output."""

    def __init__(self, site, role, token):
        self.directory = site.directory
        home = str(site.directory / role)
        self.environment = build_clean_environment(BLINDRUN_CLIENT_HOME=home, DOCKER_HOST=site.docker_host)
        assert "valid token" in self.run_failing_command("login", site.url, "--token", "wrong")
        stdout, _ = self.start_command("login", site.url, "--json").communicate(f"{token}\n")
        assert json.loads(stdout)["email"].startswith(role)

    def start_command(self, *arguments):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [*BLINDRUN, *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.directory, env=self.environment, text=True, **pipes)

    def wait_for_exit(self, process, expected_exit_code):
        self.stdout, self.stderr = process.communicate(timeout=180)
        assert process.returncode == expected_exit_code, self.stderr
        assert "Traceback" not in self.stderr

    def run_command(self, *arguments):
        self.wait_for_exit(self.start_command(*arguments), 0)
        return self.stdout

    def __call__(self, *arguments):
        return json.loads(self.run_command(*arguments, "--json"))

    def run_failing_command(self, *arguments):
        self.wait_for_exit(self.start_command(*arguments), 1)
        return self.stderr


@pytest.fixture
def site_and_clients(tmp_path, docker_host):
    with Site(tmp_path, docker_host, LEASE_S=6) as site:
        tokens = site.run_python(CREATE_ACCOUNTS_SCRIPT)
        organiser, owner = CliUser(site, "organiser", tokens[0]), CliUser(site, "owner", tokens[1])
        bundles.write_bundle(tmp_path / "source")
        assert organiser("task", "push", "source", "--slug", "yes-no", "--publish", "--release")["created"]
        assert "blindrun team create" in owner.run_failing_command("task", "pull", "yes-no")
        assert not owner("team", "create", "yes-no", "Owners")["approved"]
        assert "owner@example.org" in organiser.run_command("team", "waiting", "yes-no")
        assert organiser("team", "approve", "yes-no", "owners")["approved"]
        yield site, organiser, owner


def test_cli_submissions_reach_leaderboard(site_and_clients, tmp_path, docker_client, baseline_archive):
    site, organiser, owner = site_and_clients
    build_argument = f"BASE={load_image(docker_client, baseline_archive, max_unpacked_bytes=2**32)}"
    owner("task", "pull", "yes-no")
    with (tmp_path / "yes-no/system.py").open("a") as system:
        system.write(f"print('modified, in {tmp_path}')\n")
    assert owner("task", "pull", "yes-no")["kept"] == ["yes-no/system.py"]

    with site.run_worker("worker"):
        owner.environment["PYTHONPROFILEIMPORTTIME"] = "1"
        submission = owner("submit", "yes-no", "yes-no", "--phase", "test", "--build-arg", build_argument, "--wait")
        del owner.environment["PYTHONPROFILEIMPORTTIME"]
        assert "modified, in" in owner.stderr
        assert "django" not in owner.stderr
        assert "celery" not in owner.stderr
        assert submission["status"] == "finished"
        assert submission["runs"][1]["log"] is None
        (image,) = site.run_python("result = list(Image.objects.values_list('image_id', flat=True))")
        stderr = owner.run_failing_command("submit", "yes-no", image, "--command", "echo oops; exit 3", "--wait")
        assert "has this image already" in stderr
        assert "oops\n" in stderr
        assert "crashed" in stderr
        failed_run = owner("runs", "yes-no")["runs"][0]
        site.run_python("from django.utils import timezone; Phase.objects.update(closes_at=timezone.now())")
        resubmission = owner("submit", "yes-no", image, "--command", "exit 4")
        assert resubmission["entered_at"] == failed_run["entered_at"]
        assert resubmission["id"] == failed_run["submission"] + 1
        assert owner("logs", resubmission["id"], "--follow")["status"] == "crashed"
    docker_client.api.remove_image(image, noprune=True)
    assert "trained on 20 examples" in owner.run_command("logs", submission["id"])
    assert owner("leaderboard", "yes-no")["rows"][0]["metrics"]["macro_f1"]["value"] == 0.9

    site.run_python("Phase.objects.update(accepts='both', quota=2, closes_at=None)")
    (tmp_path / "predictions").mkdir()
    (tmp_path / "predictions/predictions.jsonl").write_text(bundles.format_predictions("test"))
    perfect_submission = owner("submit", "yes-no", "predictions", "--name", "Uploaded file", "--wait")
    assert "used all its runs" in owner.run_failing_command("submit", "yes-no", "predictions/predictions.jsonl")
    assert "final" in owner.run_command("runs", "yes-no", "--final", perfect_submission["id"])
    # A name that release 0.1.0 stored can have control characters.
    site.run_python(r"Team.objects.filter(name='Owners').update(name='Owners\x1b[2J')")
    leaderboard = owner.run_command("leaderboard", "yes-no")
    assert "Owners" in leaderboard
    assert "Uploaded file" in leaderboard
    assert "1.00" in leaderboard
    assert "\x1b" not in leaderboard

    (tmp_path / "source/README.md").write_text("A new page.")
    assert "Updated the page." in organiser("task", "push", "source", "--slug", "yes-no")["notices"]
    organiser("task", "pull", "yes-no", "--bundle")
    assert (tmp_path / "yes-no-bundle/splits/test/truth.jsonl").exists()


def test_upload_resumes_after_client_kill_and_site_restart(site_and_clients, tmp_path):
    site, _, owner = site_and_clients
    site.run_python("Phase.objects.update(quota=1)")
    write_busybox_archive(tmp_path / "foreign.tar", architecture="s390x")
    assert "docker build --platform" in owner.run_failing_command(
        "submit", "yes-no", "foreign.tar", "--command", "true"
    )
    write_busybox_archive(tmp_path / "large.tar", files={"/weights": random.Random(0).randbytes(1 << 20) * 200})
    command = ["submit", "yes-no", "large.tar", "--command", "true", "--json"]

    def start_and_wait_for_output(text):
        process = owner.start_command(*command)
        assert any(text in line for line in process.stderr)
        return process

    with start_and_wait_for_output("Uploading") as first_process:
        wait_until(lambda: any(part.stat().st_size for part in site.home.glob("scratch/uploads/*")))
        first_process.kill()
    second_process = start_and_wait_for_output("Uploading")
    second_process.send_signal(signal.SIGSTOP)
    site.stop()
    second_process.send_signal(signal.SIGCONT)
    assert "Trying again" in second_process.stderr.readline()
    site.start()
    owner.wait_for_exit(second_process, 0)
    submission = json.loads(owner.stdout)
    assert submission["status"] == "queued"
    assert submission["runs"][0]["queue_position"] == 1
    assert [run["status"] for run in owner("runs", "yes-no", "--cancel", submission["id"])["runs"]] == ["cancelled"]
    assert list((tmp_path / "owner/unfinished").iterdir()) == []


def test_terms_are_shown_until_user_accepts_them(site_and_clients):
    site, _, owner = site_and_clients
    site.run_python("Task.objects.update(terms='For research only.', allowed_models={'lab/model': 'a' * 40})")
    assert "For research only." in owner.run_failing_command("team", "terms", "yes-no")
    assert owner("team", "terms", "yes-no", "--accept-terms")["terms_accepted"]
    assert owner("team", "terms", "yes-no")["terms_accepted"]
    assert "lab/model" in owner.run_command("task", "show", "yes-no")
    assert "blindrun task list" in owner.run_failing_command("task", "show", "yes-on")

    link = owner("team", "invite", "yes-no", "teammate@example.org")["url"]
    teammate = CliUser(site, "teammate", site.run_python(CREATE_TEAMMATE_SCRIPT))
    assert "For research only." in teammate.run_failing_command("team", "join", link)
    assert len(teammate("team", "join", link, "--accept-terms")["members"]) == 2
    assert teammate("team", "leave", "yes-no") == {"left": "yes-no"}
    teammate("tokens", "--revoke", teammate("tokens")["tokens"][0]["id"])
    assert "valid token" in teammate.run_failing_command("tokens")
