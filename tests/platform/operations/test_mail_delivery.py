"""Each form of BLINDRUN_EMAIL_URL, against a real SMTP server on loopback."""

import email
import email.policy
import ssl
import subprocess
from contextlib import ExitStack

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from django.core.exceptions import ImproperlyConfigured

from blindrun.models import Mail
from blindrun.operations.site_doctor import _check_mail as check_mail
from blindrun.services.mail import queue_mail, send_due_mail
from blindrun.settings.environment import Environment
from blindrun_runners.errors import RunnerError
from tests.support.admin_commands import run_admin_command
from tests.support.ports import find_free_port

CREDENTIALS = "user%40example.org:p%2Fa%23ss"
LONG_PATH = f"/invitations/{'x' * 100}/?a=1"


class Inbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append((session.authenticated, email.message_from_bytes(envelope.content, policy=email.policy.default)))
        return "250 OK"


def authenticate(server, session, envelope, mechanism, credentials):
    return AuthResult(success=tuple(credentials) == (b"user@example.org", b"p/a#ss"), handled=False)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("smtp") / "certificate.pem"
    options = (
        "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=smtp -addext subjectAltName=IP:127.0.0.1"
    )
    command = ["openssl", "req", *options.split(), "-out", path, "-keyout", path.with_suffix(".key")]
    subprocess.run(command, check=True, capture_output=True)
    return path


@pytest.fixture
def start_server(certificate, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    modes = {
        "plain": {},
        "starttls": {"tls_context": context, "require_starttls": True},
        "implicit": {"ssl_context": context, "auth_require_tls": False},
    }
    with ExitStack() as stack:

        def start_server(mode):
            server = Controller(Inbox(), "127.0.0.1", find_free_port(), authenticator=authenticate, **modes[mode])
            server.start()
            stack.callback(server.stop)
            return server

        yield start_server


@pytest.fixture
def configure_mailer(settings, monkeypatch):
    def configure_mailer(url):
        monkeypatch.setenv("BLINDRUN_EMAIL_URL", url)
        settings.HAS_EMAIL_URL, settings.MAILERS = True, {"default": Environment().parse_mailer("EMAIL_URL")}

    return configure_mailer


def send_invitation():
    queue_mail(["zoe@example.org"], "Für Zoë", "Grüße", link=LONG_PATH)
    send_due_mail()


@pytest.mark.parametrize(
    ("prefix", "mode"),
    [
        ("smtp://", "plain"),
        (f"smtp+tls://{CREDENTIALS}@", "starttls"),
        (f"smtps://{CREDENTIALS}@", "starttls"),
        (f"smtp+ssl://{CREDENTIALS}@", "implicit"),
    ],
)
def test_smtp_url_delivers_message(db, start_server, configure_mailer, settings, prefix, mode):
    server = start_server(mode)
    configure_mailer(f"{prefix}127.0.0.1:{server.port}")
    check_mail()
    send_invitation()
    [(is_authenticated, message)] = server.handler
    assert bool(is_authenticated) == (CREDENTIALS in prefix)
    assert message["Subject"] == "[Blindrun] Für Zoë"
    assert message.get_content().split() == ["Grüße", settings.SITE_URL + LONG_PATH]
    assert not Mail.objects.exists()


@pytest.mark.parametrize(("credentials", "is_trusted"), [("user:incorrect", True), (CREDENTIALS, False)])
def test_failed_connection_is_reported_and_message_stays_queued(
    db, start_server, configure_mailer, monkeypatch, credentials, is_trusted
):
    server = start_server("starttls")
    if not is_trusted:
        monkeypatch.delenv("SSL_CERT_FILE")
    configure_mailer(f"smtp+tls://{credentials}@127.0.0.1:{server.port}")
    with pytest.raises(RunnerError, match="535" if is_trusted else "CERTIFICATE_VERIFY_FAILED"):
        check_mail()
    send_invitation()
    assert server.handler == []
    assert Mail.objects.count() == 1


def test_settings_use_email_url(start_server, tmp_path):
    server = start_server("plain")
    run_admin_command(
        "manage", "sendtestemail", "zoe@example.org", HOME=tmp_path, EMAIL_URL=f"smtp://127.0.0.1:{server.port}"
    )
    assert [message["To"] for _, message in server.handler] == ["zoe@example.org"]


@pytest.mark.parametrize("url", ["filemail:///{}", "consolemail://"])
def test_file_and_console_output_keep_links_intact(db, configure_mailer, tmp_path, capsys, url):
    configure_mailer(url.format(tmp_path))
    send_invitation()
    output = capsys.readouterr().out + "".join(path.read_text() for path in tmp_path.iterdir())
    assert f"{LONG_PATH}\n" in output
    assert "Grüße" in output


@pytest.mark.parametrize("url", ["smtp://", "smtp+tls://user:password@:587", "smtp+ssl://relay?email_use_tls=1"])
def test_unusable_smtp_url_is_rejected(configure_mailer, url):
    with pytest.raises(ImproperlyConfigured, match="BLINDRUN_EMAIL_URL must be like"):
        configure_mailer(url)
