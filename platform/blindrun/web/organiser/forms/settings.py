"""Forms for a task's registration, run limits, resources, runtimes and organisers."""

from typing import Any, cast

from django import forms

from blindrun.models import Endpoint, ResourceClass, Task
from blindrun.services.runs.resources import get_offered_classes
from blindrun.web.forms import MultilineField
from blindrun_tasks.spec import MAX_LIMITS


class RegistrationForm(forms.Form):
    approves_teams = forms.TypedChoiceField(
        label="Who gets hidden runs",
        widget=forms.RadioSelect,
        coerce=lambda choice: choice == "True",
        choices=[(False, "Any team that registers"), (True, "Teams that an organiser approves")],
        help_text="Without approval, each new account gets a new quota on the test set. "
        "Turning it off approves the teams that are waiting.",
    )
    restricts_data = forms.BooleanField(
        label="Only approved teams can download data and submit",
        required=False,
        help_text="Otherwise an unapproved team gets the public data and smoke runs, and its hidden runs wait.",
    )
    terms = MultilineField(
        rows=8,
        required=False,
        max_length=50_000,
        help_text="Markdown. Everyone accepts them before downloading data, and again whenever you change them.",
    )
    shares_evaluator = forms.BooleanField(
        label="Teams can download the evaluator",
        required=False,
        help_text="They can then score locally. Make sure that its image and program contain no hidden ground truth.",
    )

    def __init__(self, data: Any = None, files: Any = None, *, task: Task) -> None:
        super().__init__(data, files, initial=vars(task))
        if task.evaluator_id is None:
            del self.fields["shares_evaluator"]


class RunLimitsForm(forms.Form):
    cpus = forms.FloatField(label="CPUs", min_value=0.1, max_value=MAX_LIMITS["cpus"])
    memory_mb = forms.IntegerField(label="Memory, in MB", min_value=16, max_value=MAX_LIMITS["memory_mb"])
    time_s = forms.IntegerField(label="Time, in seconds", min_value=1, max_value=MAX_LIMITS["time_s"])
    tmp_mb = forms.IntegerField(label="Space in /tmp, in MB", min_value=1, max_value=MAX_LIMITS["tmp_mb"])
    output_mb = forms.IntegerField(label="Output, in MB", min_value=1, max_value=MAX_LIMITS["output_mb"])
    stage_mb = forms.IntegerField(
        label="A training stage's output, in MB", min_value=1, max_value=MAX_LIMITS["stage_mb"]
    )
    output_files = forms.IntegerField(label="Output files", min_value=1, max_value=MAX_LIMITS["output_files"])

    def __init__(self, data: Any = None, files: Any = None, *, task: Task) -> None:
        super().__init__(data, files, initial=task.spec.limits.model_dump())


class ResourceClassesField(forms.ModelMultipleChoiceField):
    def label_from_instance(self, resource_class: ResourceClass) -> str:
        amounts = {
            "GPUs": resource_class.gpus,
            "CPUs": resource_class.cpus,
            "MB": resource_class.memory_mb,
            "s": resource_class.time_s,
        }
        overrides = ", ".join(f"{amount:,g} {unit}" for unit, amount in amounts.items() if amount)
        return f"{resource_class}: {overrides or 'the limits above'}"


class ResourcesForm(forms.Form):
    classes = ResourceClassesField(
        ResourceClass.objects.order_by("gpus", "name"),
        label="Resources that teams can choose",
        widget=forms.CheckboxSelectMultiple,
        help_text="The site's admin defines them.",
    )
    models = MultilineField(
        label="Hugging Face models that teams can mount",
        rows=4,
        required=False,
        max_length=30_000,
        help_text="One per line, as NAME or NAME@REVISION. Each is pinned to a commit when you save.",
    )

    def __init__(self, data: Any = None, files: Any = None, *, task: Task) -> None:
        pinned_models = "\n".join(f"{name}@{commit}" for name, commit in sorted(task.allowed_models.items()))
        super().__init__(data, files, initial={"classes": get_offered_classes(task), "models": pinned_models})

    def clean_models(self) -> list[str]:
        return self.cleaned_data["models"].replace(",", " ").split()


class RuntimeForm(forms.Form):
    archive = forms.FileField(
        label="Runtime image",
        help_text="The output of docker save for an image with Python and glibc. Teams can download it.",
    )
    runtime_name = forms.CharField(
        max_length=40, help_text="It replaces a runtime of the same name. The default runtime is “python”."
    )
    runtime_description = forms.CharField(max_length=200, required=False)


class EndpointsForm(forms.Form):
    names = forms.MultipleChoiceField(
        label="Endpoints that teams can call",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="If you withdraw one, its queued runs wait and its running ones finish.",
    )
    accepts_disclosure = forms.BooleanField(
        label="I accept that whoever operates these servers sees the hidden inputs",
        required=False,
        help_text="A hosted service may keep them, or train on them.",
    )

    def __init__(self, data: Any = None, files: Any = None, *, task: Task) -> None:
        super().__init__(data, files, initial={"names": list(task.endpoints.values_list("name", flat=True))})
        self.choices = [
            (endpoint.name, f"{endpoint}: {endpoint.model} at {endpoint.host}. {endpoint.description}".strip())
            for endpoint in Endpoint.objects.all()
        ]
        cast(forms.MultipleChoiceField, self.fields["names"]).choices = self.choices


class OrganiserForm(forms.Form):
    email = forms.EmailField(
        label="E-mail address of their account", help_text="They will see the hidden data and every run."
    )
