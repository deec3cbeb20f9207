"""The Django app that registers the production checks with `check --deploy`."""

from django.apps import AppConfig
from django.core import checks

from blindrun.operations.production_checks import check_deployment_settings


class OperationsConfig(AppConfig):
    name = "blindrun.operations"

    def ready(self) -> None:
        checks.register(check_deployment_settings, checks.Tags.security, deploy=True)
