"""Sign-up, password reset, login rate limiting and OpenID Connect, in a real browser."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.live_site import PASSWORD, Site, wait_until


class IdentityProvider(BaseHTTPRequestHandler):
    """A minimal OpenID Connect provider with one user."""

    def do_GET(self):
        origin, url = f"http://{self.headers['Host']}", urlsplit(self.path)
        if url.path == "/authorize":
            query = {key: value for key, [value] in parse_qs(url.query).items()}
            self.send_response(302)
            self.send_header("Location", f"{query['redirect_uri']}?{urlencode({'code': 'c', 'state': query['state']})}")
            self.end_headers()
            return
        endpoints = {"authorization": "authorize", "token": "token", "userinfo": "userinfo"}
        responses = {
            "/token": {"access_token": "t", "token_type": "Bearer"},
            "/userinfo": {"sub": "1", "email": "teammate@example.org", "email_verified": True},
        }
        discovery = {"issuer": origin, **{f"{name}_endpoint": f"{origin}/{path}" for name, path in endpoints.items()}}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(responses.get(url.path, discovery)).encode())

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("accounts")
    with ThreadingHTTPServer(("127.0.0.1", 0), IdentityProvider) as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        oidc = {
            "OIDC_URL": f"http://127.0.0.1:{provider.server_port}",
            "OIDC_CLIENT_ID": "a",
            "OIDC_CLIENT_SECRET": "b",
        }
        with Site(directory, None, EMAIL_URL=f"filemail:///{directory}/inbox", **oidc) as site:
            yield site
        provider.shutdown()


def wait_for_mailed_link(site, path):
    def find_link():
        return re.search(rf"http\S+{path}\S+", "".join(file.read_text() for file in site.directory.glob("inbox/*")))

    return wait_until(find_link)[0]


def submit_form(page, path, button, **fields):
    page.goto(path)
    for name, value in fields.items():
        page.locator(f"[name={name}]").fill(value)
    page.get_by_role("button", name=button, exact=True).click()


def test_email_verification_and_password_reset_succeed(site, open_page):
    page, email = open_page(site.url), "owner@example.org"
    sign_out_button = page.get_by_role("button", name="Sign out")
    submit_form(page, "/accounts/signup/", "Sign up", email=email, password1=PASSWORD)
    expect(page.get_by_role("heading", name="Verify")).to_be_visible()
    expect(sign_out_button).to_have_count(0)
    submit_form(page, wait_for_mailed_link(site, "/confirm-email/"), "Confirm")
    sign_out_button.click()

    submit_form(page, "/accounts/password/reset/", "Send the link", email=email)
    new_password = "another long password"
    submit_form(
        page,
        wait_for_mailed_link(site, "/reset/key/"),
        "Change the password",
        password1=new_password,
        password2=new_password,
    )
    submit_form(page, "/accounts/login/", "Sign in", login=email, password=new_password)
    expect(sign_out_button).to_be_visible()


def test_repeated_failed_logins_are_rate_limited(site, open_page):
    page, email = open_page(site.url), site.add_organiser()
    for password in [*"123456", PASSWORD]:
        submit_form(page, "/accounts/login/", "Sign in", login=email, password=password)
    expect(page.get_by_text("Too many failed login attempts")).to_be_visible()


def test_oidc_login_creates_account(site, open_page):
    page = open_page(site.url)
    page.goto("/accounts/login/")
    page.get_by_role("link", name="your institution").click()
    page.get_by_role("button", name="Continue").click()
    page.get_by_role("link", name="Account").click()
    expect(page.get_by_role("heading", name="teammate@example.org")).to_be_visible()
