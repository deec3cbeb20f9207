"""`blindrun manage registry_certificate`: export the certificate that verifies registry tokens."""

from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from blindrun.registry.signing import get_certificate_pem


class Command(BaseCommand):
    help = "Print the certificate with which the registry verifies the site's tokens. It contains no secret."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", nargs="?", type=Path, help="Write it to this world-readable file instead.")

    def handle(self, file: Path | None, **_: Any) -> str:
        certificate = get_certificate_pem()
        if file is None:
            return certificate
        try:
            file.write_text(certificate)
            file.chmod(0o644)
        except OSError as error:
            raise CommandError(f"{file} cannot be written: {error.strerror}.") from None
        return ""
