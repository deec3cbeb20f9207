"""`blindrun manage worker_token`: issue or revoke a worker's token."""

from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from blindrun.core.errors import RuleViolationError
from blindrun.models import Worker
from blindrun.services.workers.administration import issue_worker_token, revoke_worker


class Command(BaseCommand):
    help = "Print a new token for a worker, which replaces its previous token, or revoke the worker."
    requires_system_checks = []  # they import every view, which takes a third of the command's time

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--evaluator", action="store_true", help="Let it read the ground truth, to run evaluators.")
        parser.add_argument("--revoke", action="store_true")

    def handle(self, name: str, evaluator: bool, revoke: bool, **_: Any) -> str:
        try:
            if revoke:
                revoke_worker(name)
                return f"Revoked {name}."
            had_token = Worker.objects.filter(name=name, revoked=False).exists()
            token = issue_worker_token(name, is_evaluator=evaluator)
        except RuleViolationError as error:
            raise CommandError(error) from None
        if had_token:
            self.stderr.write(f"The previous token of {name} no longer works.")
        return token
