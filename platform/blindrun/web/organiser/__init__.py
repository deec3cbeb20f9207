"""The organiser pages: task creation, phases, splits, settings, teams and runs."""
