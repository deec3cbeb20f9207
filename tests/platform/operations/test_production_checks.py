import os

import pytest

from blindrun.operations.production_checks import find_unsafe_settings
from blindrun.server.supervisor import enable_production_if_public
from blindrun.settings.environment import Environment
from tests.support.admin_commands import PRODUCTION_SETTINGS, run_admin_command


@pytest.fixture
def safe_settings(settings):
    settings.SITE_URL, settings.HAS_EMAIL_URL = PRODUCTION_SETTINGS["SITE_URL"], True
    assert list(find_unsafe_settings()) == []
    return settings


@pytest.mark.parametrize(
    ("variable", "changes"),
    [
        ("DEBUG", {"DEBUG": True}),
        ("SITE_URL", {"SITE_URL": "http://tasks.example.org"}),
        ("REGISTRY_URL", {"REGISTRY_URL": "http://tasks.example.org"}),
        ("SECRET_KEY", {"SECRET_KEY": "change-me"}),
        ("METRICS_TOKEN", {"METRICS_TOKEN": "change-me"}),
        ("EMAIL_URL", {"HAS_EMAIL_URL": False}),
        ("BROKER_URL", {"BROKER_URL": "redis://redis/0"}),
        ("BROKER_URL", {"BROKER_URL": "redis://:change-me@redis/0"}),
        ("S3_ENDPOINT_URL", {"S3_ENDPOINT_URL": "http://s3.example.org"}),
    ],
)
def test_unsafe_setting_is_named_and_not_quoted(safe_settings, variable, changes):
    for name, value in changes.items():
        setattr(safe_settings, name, value)
    [problem] = find_unsafe_settings()
    assert problem.startswith(f"BLINDRUN_{variable} ")
    assert "change-me" not in problem


@pytest.mark.parametrize(
    ("url", "is_safe"),
    [
        ("consolemail://", False),
        ("smtp://user:password@mail.example.org:25", False),
        ("smtp://relay", True),
        ("smtp+tls://user:password@mail.example.org:587", True),
        ("smtp+ssl://mail.example.org", True),
    ],
)
def test_email_url_must_keep_messages_private(safe_settings, monkeypatch, url, is_safe):
    monkeypatch.setenv("BLINDRUN_EMAIL_URL", url)
    safe_settings.MAILERS = {"default": Environment().parse_mailer("EMAIL_URL")}
    assert [problem.split()[0] for problem in find_unsafe_settings()] == ([] if is_safe else ["BLINDRUN_EMAIL_URL"])


def test_production_passes_djangos_deployment_check(tmp_path):
    process = run_admin_command(
        "manage", "check", "--deploy", "--fail-level=WARNING", HOME=tmp_path, DEBUG="", **PRODUCTION_SETTINGS
    )
    assert process.returncode == 0
    assert process.stdout == "System check identified no issues (0 silenced).\n"


@pytest.mark.parametrize("command", [["serve", "--port=0"], ["web", "--port=0"], ["jobs"]])
def test_https_site_does_not_start_with_unsafe_setting(tmp_path, command):
    process = run_admin_command(*command, HOME=tmp_path, DEBUG="True", **PRODUCTION_SETTINGS)
    assert process.returncode == 1
    assert "BLINDRUN_DEBUG" in process.stderr


@pytest.mark.parametrize("setting", [{"PRODUCTION": "ture"}, {"LEASE_S": "30s"}, {"SITE_URL": "tasks.example.org"}])
def test_invalid_setting_error_names_variable(tmp_path, setting):
    process = run_admin_command("migrate", HOME=tmp_path, **setting)
    assert process.returncode == 1
    assert f"BLINDRUN_{next(iter(setting))} must be" in process.stderr


@pytest.mark.parametrize(
    ("host", "initial", "expected"), [("127.0.0.1", "", ""), ("0.0.0.0", "", "true"), ("0.0.0.0", "false", "false")]
)
def test_public_bind_address_enables_production(monkeypatch, host, initial, expected):
    monkeypatch.setenv("BLINDRUN_PRODUCTION", initial)
    enable_production_if_public(host)
    assert os.environ["BLINDRUN_PRODUCTION"] == expected


@pytest.mark.parametrize("name", ["DATABASE_URL", "EMAIL_URL"])
@pytest.mark.parametrize("url", ["user:hunter2@host", "{}://user:hunter2/x@127.0.0.1:1/name"])
def test_malformed_url_error_omits_password(tmp_path, name, url):
    process = run_admin_command(
        "migrate", HOME=tmp_path, **{name: url.format("smtp" if name == "EMAIL_URL" else "postgres")}
    )
    assert f"BLINDRUN_{name} must be" in process.stderr
    assert "hunter2" not in process.stderr


def test_commands_report_missing_setup_step(tmp_path):
    assert "blindrun migrate" in run_admin_command("manage", "worker_token", "a", HOME=tmp_path).stderr
    assert "up to date" in run_admin_command("migrate", HOME=tmp_path).stderr
    outputs = [run_admin_command("manage", "worker_token", "a", HOME=tmp_path).stderr for _ in range(2)]
    assert ["no longer works" in output for output in outputs] == [False, True]
    assert (
        "worker_token"
        in run_admin_command("worker", HOME=tmp_path, SITE_URL=PRODUCTION_SETTINGS["SITE_URL"], WORKER_TOKEN="").stderr
    )
