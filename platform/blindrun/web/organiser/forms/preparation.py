"""Forms that upload a dataset or a bundle, and create a task or a test set from it."""

from typing import Any

from django import forms

from blindrun.models import Task
from blindrun.services.tasks.preparation import BUNDLE
from blindrun.web.organiser.forms.fields import ReleaseField
from blindrun_tasks.sources.catalogue import SOURCES


class DatasetUploadForm(forms.Form):
    source = forms.ChoiceField(label="Format")
    file = forms.FileField(help_text="One file. Pack a directory as a zip.")

    def __init__(self, data: Any = None, files: Any = None, *, accepts_bundle: bool = False) -> None:
        super().__init__(data, files)
        self.sources = SOURCES.values()
        choices = [(source.name, source.title) for source in self.sources]
        if accepts_bundle:
            choices.insert(1, (BUNDLE, "Task bundle"))
        self.fields["source"].choices = choices  # type: ignore[attr-defined]


class TaskForm(forms.Form):
    slug = forms.SlugField(
        label="Short name", max_length=60, required=False, help_text="Part of the task's URL. By default, its title."
    )
    release = ReleaseField()


class BundleForm(TaskForm):
    bundle = forms.FileField(help_text="A zip or tar archive of the directory that blindrun prepare wrote.")
    field_order = ["bundle"]


class EditionForm(forms.Form):
    title = forms.CharField(required=False, help_text="Empty: the title in the new data.")
    slug = forms.SlugField(label="Short name", max_length=60, help_text="Part of the new task's URL.")
    keep_overview = forms.BooleanField(
        label="Keep the overview page", required=False, initial=True, help_text="Otherwise it is the new data's README."
    )
    allow_disclosure = forms.BooleanField(
        label="Allow the disclosures in hosting.yaml",
        required=False,
        help_text="Only for a bundle with that file. Without this, the site lists them and creates nothing.",
    )


class TestSetForm(forms.Form):
    name = forms.SlugField(label="Name of the test set", max_length=50)

    def __init__(self, data: Any = None, files: Any = None, *, task: Task) -> None:
        super().__init__(
            data, files, initial={"name": "" if task.splits.filter(name__iexact="test").exists() else "test"}
        )
