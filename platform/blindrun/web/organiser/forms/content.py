"""Forms for a task's overview, custom pages and announcements."""

from django import forms

from blindrun.web.forms import MultilineField
from blindrun_tasks.spec.bundle_layout import MAX_README_BYTES


class OverviewForm(forms.Form):
    title = forms.CharField(max_length=200)
    page = MultilineField(label="Overview", rows=20, required=False, max_length=MAX_README_BYTES, help_text="Markdown.")


class PageForm(forms.Form):
    title = forms.CharField(max_length=40, help_text="The label of the page's tab.")
    body = MultilineField(label="Text", rows=20, max_length=200_000, help_text="Markdown.")


class AnnouncementForm(forms.Form):
    title = forms.CharField(max_length=120)
    body = MultilineField(
        label="Text", rows=8, max_length=20_000, help_text="Markdown. The e-mail contains it as plain text."
    )
