"""`blindrun manage reset_registry_usage`: delete the storage charges for registry pushes."""

from typing import Any

from django.core.management.base import BaseCommand

from blindrun.models import StorageCharge


class Command(BaseCommand):
    help = "Delete every team's storage charges for pushes. Run it after emptying the registry's volume."

    def handle(self, *_: Any, **__: Any) -> None:
        StorageCharge.objects.filter(kind=StorageCharge.Kind.REGISTRY).delete()
