"""Fields that several organiser forms use."""

from datetime import datetime
from zoneinfo import ZoneInfo

from django import forms


class LocalDateTimeField(forms.CharField):
    """A date and time without a time zone. The value stays text: the form parses it in the phase's time zone."""

    def __init__(self, *, label: str, help_text: str) -> None:
        widget = forms.TextInput({"type": "datetime-local"})
        super().__init__(label=label, help_text=help_text, required=False, max_length=40, widget=widget)


def format_local_datetime(timestamp: datetime | None, time_zone: str) -> str:
    """Return `timestamp` in `time_zone` as the initial value of a LocalDateTimeField."""
    return f"{timestamp.astimezone(ZoneInfo(time_zone)):%Y-%m-%dT%H:%M}" if timestamp else ""


class ReleaseField(forms.TypedChoiceField):
    """Whether a phase shows live scores. It has no default, so that the organiser must decide."""

    def __init__(self) -> None:
        super().__init__(
            label="Scores on the hidden test set",
            widget=forms.RadioSelect,
            coerce=lambda choice: choice == "at_once",
            choices=[
                ("later", "Keep them hidden until I publish the results"),
                ("at_once", "Show them immediately: a live leaderboard with the ranking metric, rounded"),
            ],
        )
