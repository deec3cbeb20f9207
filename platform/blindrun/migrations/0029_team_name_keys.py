from typing import Any

from django.db import migrations, models

from blindrun.core.team_names import compute_name_key


def fill_name_keys(apps: Any, _: Any) -> None:
    """Give the key to the oldest of each task's teams with equivalent names. Every team keeps its name."""
    teams, oldest_ids = apps.get_model("blindrun", "Team").objects, dict[tuple[int, str], int]()
    named_teams = teams.filter(is_baseline=False, edition="").order_by("pk")
    for pk, task_id, name in named_teams.values_list("pk", "task", "name"):
        oldest_ids.setdefault((task_id, compute_name_key(name)), pk)
    for (_, key), pk in oldest_ids.items():
        teams.filter(pk=pk).update(name_key=key)


class Migration(migrations.Migration):
    dependencies = [("blindrun", "0028_endpoint_outages")]

    operations = [
        migrations.AddField("team", "name_key", models.CharField(blank=True, default="", max_length=64), False),
        migrations.AddConstraint(
            "team",
            models.UniqueConstraint(
                fields=["task", "name_key"], condition=~models.Q(name_key=""), name="one_team_per_name_key"
            ),
        ),
        migrations.RunPython(fill_name_keys, migrations.RunPython.noop),
    ]
