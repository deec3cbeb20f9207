"""Set `was_listed` on the runs that the stored times and the audit log show were on a live leaderboard."""

from collections import defaultdict
from datetime import datetime
from typing import Any

from django.db import migrations


def mark_listed_runs(apps: Any, _: Any) -> None:
    """Mark each run that was its team's last valid one, with no final run chosen, since its phase has been public."""
    runs, scores, selections = (apps.get_model("blindrun", name).objects for name in ("Run", "Score", "FinalSelection"))
    phases = apps.get_model("blindrun", "Phase").objects.filter(released=True, task__published=True)
    for phase in phases.select_related("task"):
        log = list(phase.task.audit_entries.values_list("action", "created_at"))
        public_since = max([phase.task.created_at, *(time for action, time in log if is_release(action, phase.name))])
        decisions = [(action, time) for action, time in log if action.startswith(("Approved", "Reinstated"))]
        phase_selections = selections.filter(submission__phase=phase).order_by("-created_at")
        first_selection_times = dict(phase_selections.values_list("submission__team", "created_at"))
        valid_runs = runs.filter(phase=phase, hidden=True, state="finished", team__is_trial=False, team__approved=True)
        rows = scores.filter(run__in=valid_runs.exclude(ended_at=None), is_current=True).values_list(
            "run", "run__ended_at", "run__team", "run__team__name", "run__submission__late", "track"
        )
        # By team and row of the leaderboard: the times at which later submissions were scored.
        end_times: dict[tuple[int, bool, int], list[datetime]] = defaultdict(list)
        for run_id, ended_at, team_id, team_name, is_late, track_id in rows.order_by(
            "-run__submission__entered_at", "-run__submission", "-run"
        ):
            later_times = end_times[team_id, is_late, track_id]
            listed_from = max([public_since, ended_at, *(time for action, time in decisions if team_name in action)])
            selected_at = None if is_late else first_selection_times.get(team_id)
            if later_times and listed_from < min(filter(None, [*later_times, selected_at])):
                runs.filter(pk=run_id).update(was_listed=True)
            later_times.append(ended_at)


def is_release(action: str, phase_name: str) -> bool:
    """Return whether the audit entry `action` may have made the phase public. A rename hides its earlier entries."""
    if action.startswith(("Added the phase", "Changed the phase")):
        return f"“{phase_name}”" in action and ("scores shown" in action or ": named " in action)
    return action == "Published the task." or (action.startswith("Released") and f"“{phase_name}”" in action)


class Migration(migrations.Migration):
    dependencies = [("blindrun", "0029_team_name_keys")]
    operations = [migrations.RunPython(mark_listed_runs, migrations.RunPython.noop)]
