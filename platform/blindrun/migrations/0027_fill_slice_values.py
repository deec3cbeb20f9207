from itertools import batched
from typing import Any

from django.db import migrations


def fill_slice_values(apps: Any, _: Any) -> None:
    """Fill the column for listed scores. A ranking reads the complete details if a score lacks it."""
    details = apps.get_model("blindrun", "ScoreDetail").objects
    score_ids = list(details.filter(score__leaderboard_entry__isnull=False).values_list("pk", flat=True))
    for batch in batched(score_ids, 100, strict=False):
        for score_id, data, metrics in details.filter(pk__in=batch).values_list("pk", "data", "score__track__metrics"):
            values = {
                name: [estimates[metrics[0]]["value"], data["sizes"][name]["groups"]]
                for name, estimates in data["slices"].items()
                if metrics[0] in estimates
            }
            details.filter(pk=score_id).update(slice_values={metrics[0]: values})


class Migration(migrations.Migration):
    dependencies = [("blindrun", "0026_pushes_exports_and_slice_values")]
    operations = [migrations.RunPython(fill_slice_values, migrations.RunPython.noop)]
