"""The outgoing e-mail queue. Messages are plain text, and are sent in the background with retries."""

import logging
from collections.abc import Iterable
from datetime import timedelta

from django.conf import settings
from django.core.mail import EmailMessage, mailers
from django.utils import timezone

from blindrun.models import Mail

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 10


def queue_mail(recipients: Iterable[str], subject: str, body: str, *, link: str) -> None:
    """Queue one e-mail for each of `recipients`. The URL of the site path `link` is appended to `body`."""
    queue_message(recipients, f"[{settings.SITE_NAME}] {subject}", f"{body}\n\n{settings.SITE_URL}{link}\n")


def queue_message(recipients: Iterable[str], subject: str, body: str) -> None:
    """Queue a complete `subject` and `body`. Do not put a participant's text into `subject`."""
    # "=?" starts an RFC 2047 encoded word, which would be decoded to any text.
    subject = " ".join(subject.split()).replace("=?", "= ?")
    Mail.objects.bulk_create(Mail(recipient=recipient, subject=subject, body=body) for recipient in recipients)


def send_due_mail() -> None:
    """Send the e-mails that are due. A failed one is retried with exponential backoff, up to MAX_ATTEMPTS times."""
    for mail in Mail.objects.filter(due_at__lte=timezone.now()).order_by("id"):
        retry_at = timezone.now() + timedelta(minutes=2**mail.attempt_count)
        if not Mail.objects.filter(pk=mail.pk, attempt_count=mail.attempt_count).update(
            attempt_count=mail.attempt_count + 1, due_at=retry_at
        ):
            continue
        try:
            # Unlike `send_mail`, the context manager closes the connection after a failed login.
            with mailers.default as mailer:
                mailer.send_messages([EmailMessage(mail.subject, mail.body, to=[mail.recipient])])
        except (OSError, ValueError) as error:
            logger.warning("An e-mail to %s could not be sent: %s", mail.recipient, error)
            if mail.attempt_count + 1 < MAX_ATTEMPTS:
                continue
        mail.delete()
