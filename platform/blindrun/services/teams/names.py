"""Validation of team names, so that no two teams of a task look alike on a leaderboard."""

from blindrun.core.errors import RuleViolationError
from blindrun.core.team_names import compute_name_key, find_invisible_character
from blindrun.models import Team


def set_name_key(team: Team) -> None:
    """Validate the new name of `team`, and set the `name_key` by which saving rejects a concurrent equivalent one."""
    if character := find_invisible_character(team.name):
        raise RuleViolationError(f"A team name cannot contain the invisible character U+{ord(character):04X}.")
    other_teams = Team.objects.filter(task=team.task_id, is_baseline=False, edition="").exclude(pk=team.pk)
    team.name_key = compute_name_key(team.name)
    if team.name_key in map(compute_name_key, other_teams.values_list("name", flat=True)):
        raise create_duplicate_name_error(team)


def create_duplicate_name_error(team: Team) -> RuleViolationError:
    return RuleViolationError(f"This task already has a team called “{team.name}”. Choose another name.")
