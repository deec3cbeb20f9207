from typing import Any

from django.db import migrations


def add_standard_class(apps: Any, schema_editor: Any) -> None:
    apps.get_model("blindrun", "ResourceClass").objects.create(name="standard")


class Migration(migrations.Migration):
    dependencies = [("blindrun", "0001_initial")]
    operations = [migrations.RunPython(add_standard_class, migrations.RunPython.noop)]
