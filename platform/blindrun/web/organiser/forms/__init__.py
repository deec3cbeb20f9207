"""The forms of the organiser pages."""
