"""A model endpoint, from its registration to a score, with a real site, worker and browser."""

import json

from playwright.sync_api import expect

from tests.e2e.test_commands import CliUser
from tests.support import bundles
from tests.support.images import write_busybox_archive
from tests.support.live_site import PASSWORD, Site, wait_until
from tests.support.model_servers import API_KEY, MODEL

CALL = """wget -qO- --post-data '{"prompt": "a"}' $OPENAI_BASE_URL/completions"""
COMMAND = f"env && {CALL} && {bundles.GOOD_COMMAND}"
SETUP_SCRIPT = """
from pathlib import Path
from blindrun.services.tokens import create_token
from tests.support.scenario import create_scenario
scenario = create_scenario(Path({bundle!r}), Path({archive!r}))
admin = User.objects.create_superuser("organiser-admin@example.org", {password!r})
scenario.task.organisers.add(admin)
scenario.owner.set_password({password!r})
scenario.owner.save()
result = [create_token(user, name="test") for user in (admin, scenario.owner)]
"""
END_CHECK_INTERVAL_SCRIPT = """
from blindrun.messaging import wake_workers
Endpoint.objects.update(checked_at="2000-01-01T00:00Z")
wake_workers("standard")
"""


def sign_in(open_page, site, email, path):
    page = open_page(site.url)
    page.goto(path)
    page.get_by_label("Email").fill(email)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    return page


def test_endpoint_is_registered_offered_and_called(tmp_path, docker_host, model_server, open_page):
    bundle, archive = bundles.write_bundle(tmp_path / "bundle"), write_busybox_archive(tmp_path / "image.tar")
    with Site(tmp_path, docker_host) as site, site.run_worker("worker"):
        tokens = site.run_python(SETUP_SCRIPT.format(bundle=str(bundle), archive=str(archive), password=PASSWORD))
        admin, owner = CliUser(site, "organiser", tokens[0]), CliUser(site, "owner", tokens[1])

        page = sign_in(open_page, site, "organiser-admin@example.org", "/admin/endpoints/")
        for label, value in {"Name": "llm", "Base URL": model_server.url, "Model": MODEL, "API key": API_KEY}.items():
            page.get_by_label(label, exact=True).fill(value)
        page.get_by_role("button", name="Save the endpoint").click()
        page.get_by_role("link", name="llm").click()
        page.get_by_label("Description").fill("Our <b>own</b> server")
        page.get_by_role("button", name="Save the endpoint").click()
        expect(page.get_by_role("cell", name="stored")).to_be_visible()
        page.goto("/tasks/yes-no/organise/settings/")
        page.get_by_label("Our <b>own</b> server").check()
        page.get_by_role("button", name="Save the endpoints").click()
        expect(page.get_by_text("will see the hidden inputs")).to_be_visible()
        page.get_by_label("I accept").check()
        page.get_by_role("button", name="Save the endpoints").click()
        expect(page.get_by_text("The endpoints are saved.")).to_be_visible()

        process = admin.start_command(
            "endpoint", "set", "v1.5", "--url", model_server.url, "--model", "m", "--key", "--json"
        )
        assert json.loads(process.communicate(f"{API_KEY}\n")[0])["has_key"]
        assert "--accept-disclosure" in admin.run_failing_command("endpoint", "offer", "yes-no", "v1.5")
        offers = admin("endpoint", "offer", "yes-no", "v1.5", "--accept-disclosure")["endpoints"]
        assert [offer["offered"] for offer in offers] == [True, True]
        admin("endpoint", "delete", "v1.5")
        assert "v1.5" not in admin.run_command("endpoint", "list")

        model_server.respond = lambda *_: (503, {})
        process = owner.start_command("submit", "yes-no", archive, "--command", COMMAND, "--endpoint", "llm", "--wait")
        wait_until(lambda: "status 503" in page.request.get("/admin/endpoints/").text())
        assert "status 503" in admin.run_command("endpoint", "list")
        model_server.respond = lambda *_: None
        site.run_python(END_CHECK_INTERVAL_SCRIPT)
        owner.wait_for_exit(process, 0)
        assert owner.stdout.count("10 prompt and 5 completion tokens") == 1  # the smoke run's
        assert f"OPENAI_MODEL={MODEL}" in owner.stderr
        assert API_KEY not in owner.stderr
        assert [call.headers["Authorization"] for call in model_server.calls] == [f"Bearer {API_KEY}"] * 2

        page = sign_in(open_page, site, "owner@example.org", "/tasks/yes-no/submit/")
        page.get_by_label("Image archive").set_input_files(archive)
        form = page.locator("form", has=page.get_by_label("Image archive"))
        form.get_by_label("Command").fill(COMMAND)
        form.get_by_label("Model endpoint").select_option("llm")
        form.get_by_role("button", name="Submit", exact=True).click()
        expect(page.get_by_text("10 prompt and 5 completion tokens")).to_be_visible()

    try_arguments = ("try", bundle, "--image", archive, "--command", COMMAND, "--endpoint", "llm")
    owner.environment.pop("OPENAI_BASE_URL", None)
    assert "set OPENAI_BASE_URL" in owner.run_failing_command(*try_arguments)
    owner.environment |= {"OPENAI_BASE_URL": model_server.url, "OPENAI_API_KEY": "own-key"}
    assert owner(*try_arguments)["metrics"]
    assert model_server.calls[-1].headers["Authorization"] == "Bearer own-key"
    assert "own-key" not in owner.stderr
    assert not [log.name for log in tmp_path.glob("*.log") if API_KEY in log.read_text()]
