"""`blindrun demo`, with a real engine and browser."""

import re
import shutil
import signal

import httpx
import pytest
from playwright.sync_api import expect

from blindrun.services.images.baseline_images import get_base_image
from tests.support.live_site import build_clean_environment, run_in_background, wait_until


def test_demo_ranks_three_baselines_stops_cleanly_and_resumes(tmp_path, docker_host, baseline_archive, open_page):
    home = tmp_path / "demo"
    shutil.copytree(baseline_archive.parent, home / "baseline-image")

    def run_demo(log_path):
        # With another base image, the demo would not use the copied archives.
        environment = build_clean_environment(DOCKER_HOST=docker_host, BLINDRUN_BASE_IMAGE=get_base_image())
        return run_in_background(["demo", "--home", home, "--port", "0"], environment, log_path)

    def search_log(demo, log_path, pattern):
        assert demo.poll() is None, log_path.read_text()
        return re.search(pattern, log_path.read_text())

    with run_demo(log_path := tmp_path / "first.log") as demo:
        url = wait_until(lambda: search_log(demo, log_path, r"Follow them at (\S+)"), timeout_s=600)[1]
        wait_until(lambda: search_log(demo, log_path, "constant: "), timeout_s=600)
        demo.send_signal(signal.SIGINT)
        assert demo.wait(60) == 0
    assert "Traceback" not in log_path.read_text()
    with pytest.raises(httpx.ConnectError):
        httpx.get(url)

    with run_demo(log_path := tmp_path / "second.log") as demo:
        wait_until(lambda: search_log(demo, log_path, "Ctrl-C stops it"), timeout_s=600)
        page = open_page(search_log(demo, log_path, r"ready at (\S+)")[1])
        page.goto(search_log(demo, log_path, r"(\S+/leaderboard/)")[1])
        rows = page.locator(".leaderboard tbody tr")
        sandboxed_rows = rows.filter(has=page.get_by_text("baseline", exact=True), has_not_text="precomputed")
        expect(sandboxed_rows).to_have_count(3)
        expect(sandboxed_rows.last).to_contain_text("constant")

        email, password = search_log(demo, log_path, r"Sign in as (organiser\S+) with the password (\S+)").groups()
        page.get_by_role("link", name="Sign in").click()
        page.get_by_label("Email").fill(email)
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("link", name="Organise")).to_be_visible()
