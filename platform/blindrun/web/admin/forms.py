"""The forms of the admin pages."""

from django import forms

from blindrun_tasks.spec import MAX_LIMITS

NAME_PATTERN = r"^[a-z0-9]+(-[a-z0-9]+)*\Z"
NAME_ERRORS = {"invalid": "Use lower-case letters, digits and hyphens."}


class WorkerForm(forms.Form):
    name = forms.RegexField(NAME_PATTERN, max_length=60, error_messages=NAME_ERRORS)
    is_evaluator = forms.BooleanField(
        label="Evaluator worker: receives the ground truth, and runs organisers' evaluators but no submissions",
        required=False,
    )


class ResourceClassForm(forms.Form):
    name = forms.RegexField(NAME_PATTERN, max_length=40, error_messages=NAME_ERRORS)
    gpus = forms.IntegerField(label="GPUs", min_value=0, max_value=64, initial=0)
    cpus = forms.FloatField(label="CPUs", min_value=0.1, max_value=MAX_LIMITS["cpus"], required=False)
    memory_mb = forms.IntegerField(
        label="Memory, in MB", min_value=16, max_value=MAX_LIMITS["memory_mb"], required=False
    )
    time_s = forms.IntegerField(label="Time, in seconds", min_value=1, max_value=MAX_LIMITS["time_s"], required=False)
