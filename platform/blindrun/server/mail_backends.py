"""E-mail backends whose output is read as plain text, without a mail client."""

import email.policy
from typing import BinaryIO, cast

from django.core.mail import EmailMessage
from django.core.mail.backends import console, filebased

# RFC 5322's limit. Django's default of 78 selects quoted-printable encoding, which splits a long link across lines.
UNWRAPPED_POLICY = email.policy.default.clone(max_line_length=998)


class ConsoleBackend(console.EmailBackend):
    def write_message(self, message: EmailMessage) -> None:
        self.stream.write(f"{message.message(policy=UNWRAPPED_POLICY).as_bytes().decode()}\n{'-' * 79}\n")


class FileBackend(filebased.EmailBackend):
    def write_message(self, message: EmailMessage) -> None:
        stream = cast(BinaryIO, self.stream)  # django-stubs declares it as text
        stream.write(message.message(policy=UNWRAPPED_POLICY).as_bytes() + b"\n" + b"-" * 79 + b"\n")
