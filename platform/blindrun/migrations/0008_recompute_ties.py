from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def recompute_ties(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Queue every phase's tie marks for recomputation: stored ones need not be a prefix of the ranking."""
    BoardChange, Ties = (apps.get_model("blindrun", name) for name in ("BoardChange", "Ties"))
    phase_ids = set(Ties.objects.values_list("phase", flat=True))
    BoardChange.objects.bulk_create(BoardChange(phase_id=phase_id) for phase_id in phase_ids)
    Ties.objects.all().delete()


class Migration(migrations.Migration):
    dependencies = [("blindrun", "0007_charge_existing_storage")]

    operations = [migrations.RunPython(recompute_ties, migrations.RunPython.noop)]
