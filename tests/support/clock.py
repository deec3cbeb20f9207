"""A manual clock, and helpers that make a test independent of the time at which it runs."""

import re
from datetime import UTC, datetime, timedelta

from django.utils import timezone

from blindrun.services.runs import lifecycle


def remove_timestamps(text):
    """Return `text` without its times of day, whose seconds can contain a score, as 12:00:30.9075 does."""
    return re.sub(r"\d\d:\d\d:\d\d\.\d+", "", text)


def get_midday_time_zone():
    """Return a time zone in which it is now between 12:00 and 13:00, so that no daily quota resets during a test."""
    return f"Etc/GMT{datetime.now(UTC).hour - 12:+d}"


class Clock:
    """Replaces `timezone.now`, enables the grid, and releases due holds as the jobs process does."""

    def __init__(self, monkeypatch, settings):
        self.now = timezone.now()
        settings.TIMING_GRID = True
        settings.LEASE_S = 10**6
        monkeypatch.setattr(timezone, "now", lambda: self.now)

    def advance(self, duration_s):
        self.now += timedelta(seconds=duration_s)
        lifecycle.release_due_holds()
