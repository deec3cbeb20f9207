"""Customisation of allauth: mail, error messages, redirects, the primary address and password resets."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.signals import password_reset
from allauth.account.views import EmailView
from allauth.core import context as request_context
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.sites.shortcuts import get_current_site
from django.db import IntegrityError, transaction
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect

from blindrun.models import User
from blindrun.services.mail import queue_message
from blindrun.services.tokens import revoke_all_tokens
from blindrun_tasks.core.formatting import format_count

INVITATION_SESSION_KEY = "invitation_path"


class AccountAdapter(DefaultAccountAdapter):
    error_messages = DefaultAccountAdapter.error_messages | {
        "email_password_mismatch": "The e-mail address or the password is incorrect."
    }

    def send_mail(self, template_prefix: str, email: str, context: dict[str, Any]) -> None:
        """Queue the message, so that a mail server's outage delays it and fails no request."""
        request = request_context.request
        defaults = {"request": request, "email": email, "current_site": get_current_site(request)}
        message = self.render_mail(template_prefix, email, defaults | context)
        queue_message([email], message.subject, message.body)

    def post_login(self, request: HttpRequest, user: User, *, redirect_url: str | None, **options: Any) -> Any:
        """Redirect to the invitation that this browser opened before, if no other page was requested.

        The parameter `next` does not survive an address verification or a password reset.
        """
        invitation_path = request.session.pop(INVITATION_SESSION_KEY, None)
        return super().post_login(request, user, redirect_url=redirect_url or invitation_path, **options)


@login_required
def manage_addresses(request: HttpRequest) -> HttpResponseBase:
    """Wrap allauth's view, which lets an account add, unverified, the address of another one."""
    try:
        with transaction.atomic():
            return EmailView.as_view()(request)
    except IntegrityError:
        messages.error(request, "Another account uses that e-mail address, so it cannot be your primary one.")
        return redirect("account_email")


@receiver(password_reset)
def revoke_tokens_after_reset(request: HttpRequest, user: User, **_: object) -> None:
    """Revoke the API tokens of `user`: whoever knew the old password may have created some."""
    if token_count := revoke_all_tokens(user):
        messages.warning(
            request, f"Revoked {format_count(token_count, 'API token')}. Create a new one under Account to use the CLI."
        )
