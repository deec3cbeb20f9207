"""The forms that submit code, an image or a predictions file."""

from contextlib import suppress
from typing import Any, cast

from django import forms
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import OuterRef, QuerySet, Subquery
from django.template.defaultfilters import pluralize

from blindrun.core.digests import compute_sha256
from blindrun.core.errors import RuleViolationError
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.models import Image, Phase, Run, RunState, Submission, Team
from blindrun.models.submission_details import DETAIL_FIELDS
from blindrun.queries.run_summaries import RunSummary, load_run_summaries
from blindrun.registry.names import get_team_repository
from blindrun.services.code.runtimes import list_runtimes
from blindrun.services.code.uploads import register_build, store_code
from blindrun.services.images.registration import PendingImage, RegistryImage, add_image
from blindrun.services.runs.mounted_models import get_mountable_models
from blindrun.services.runs.resources import describe_classes
from blindrun.services.runs.stages import get_parent_candidates
from blindrun.services.submissions.creation import (
    MAX_COMMAND_CHARACTERS,
    IdempotencyKeyError,
    PredictionsFile,
    find_interrupted_submission,
    submit,
)
from blindrun.services.submissions.details import clean_details, update_details
from blindrun.services.teams.admission import check_team_eligibility
from blindrun.web.forms import MultilineField, get_upload_path

MAX_IMAGE_CHOICES = 100


class DetailsForm(forms.Form):
    description = MultilineField(rows=4, required=False, help_text="What this system does.")
    paper_url = forms.CharField(label="Paper link", required=False, widget=forms.URLInput)
    source_url = forms.CharField(label="Source URL", required=False, widget=forms.URLInput)
    commit = forms.CharField(required=False, help_text="The hash of the commit that it was built from.")

    def clean(self) -> None:
        try:
            clean_details(self.get_details())
        except ValidationError as error:
            self.add_error(None, error)

    def get_details(self) -> dict[str, str]:
        return {name: self.cleaned_data.get(name, "") for name in DETAIL_FIELDS}


class SubmissionForm(DetailsForm):
    template_name = "forms/submission.html"
    detail_field_names = DETAIL_FIELDS

    name = forms.CharField(label="System name", required=False, max_length=80, help_text="Shown on the leaderboard.")
    track = forms.ChoiceField(required=False, help_text="Only this track is scored. Rows without a track belong to it.")
    # The view reads it, so that a page that was left open does not submit to the next phase.
    phase = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(self, phase: Phase, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["phase"].initial = phase.pk
        tracks, field = phase.task.spec.tracks, cast(forms.ChoiceField, self.fields["track"])
        field.choices = [("", "The tracks that the predictions name"), *((track.name, track.name) for track in tracks)]
        if len(tracks) == 1:
            field.widget = field.hidden_widget()
        elif phase.quota_per_track:
            field.help_text = f"{field.help_text} Without a track, the submission uses a run of every track."


class ImageForm(SubmissionForm):
    code = forms.FileField(
        label="Zip of code",
        required=False,
        widget=forms.FileInput({"accept": ".zip"}),
        help_text="Python files, and optionally a requirements.txt. It needs no Docker.",
    )
    runtime = forms.ChoiceField(required=False, help_text="What the code runs in.")
    archive = forms.FileField(
        label="Or an image archive", required=False, help_text="The output of docker save: plain, gzip, xz or zstd."
    )
    image = forms.ModelChoiceField(
        Image.objects.none(), label="Or an image that you have uploaded before", required=False, empty_label=""
    )
    command = forms.CharField(
        required=False,
        max_length=MAX_COMMAND_CHARACTERS,
        widget=forms.Textarea({"rows": 2, "class": "code", "placeholder": "python run.py $inputDataset $outputDir"}),
        help_text="It can use $inputDataset, $outputDir and $trainDataset. "
        "If empty, the code's system.py or main.py runs, or the image's entrypoint.",
    )
    sha256 = forms.CharField(widget=forms.HiddenInput, required=False)
    size = forms.IntegerField(widget=forms.HiddenInput, required=False)
    reference = forms.CharField(label="Or an image in a registry", required=False, max_length=500)
    resources = forms.ChoiceField(required=False)
    models = forms.MultipleChoiceField(label="Models to mount", required=False, widget=forms.CheckboxSelectMultiple)
    endpoint = forms.ChoiceField(
        label="Model endpoint",
        required=False,
        help_text="The run gets $OPENAI_BASE_URL, $OPENAI_API_KEY and $OPENAI_MODEL.",
    )
    parent = forms.TypedChoiceField(
        coerce=int,
        empty_value=None,
        required=False,
        help_text="Its output is this run's $inputRun, and its version of the training data applies.",
    )
    training = forms.BooleanField(
        label="This is a training stage",
        required=False,
        help_text="It sees only $trainDataset and uses no quota. Later submissions can read its output.",
    )
    field_order = ["code", "runtime", "archive", "image", "reference", "command", "name"]

    def __init__(self, team: Team, phase: Phase, *args: Any) -> None:
        super().__init__(phase, *args)
        fields: dict[str, Any] = self.fields
        fields["image"].queryset = team.images.exclude(architecture="").order_by("-id")
        fields["image"].widget.choices = lambda: _list_image_choices(team, fields["image"].queryset)
        fields["runtime"].choices = [
            (name, ": ".join(filter(None, (name, runtime.description))))
            for name, runtime in list_runtimes(phase.task).items()
        ]
        resource_classes = describe_classes(phase.task)
        self.gpu_types = [(resources["name"], gpu) for resources in resource_classes for gpu in resources["gpu_types"]]
        fields["resources"].choices = [
            (resources["name"], _format_resources(resources)) for resources in resource_classes
        ]
        fields["models"].choices = [(name, name) for name in sorted(get_mountable_models(team))]
        fields["endpoint"].choices = [
            ("", "None"),
            *((endpoint.name, f"{endpoint}: {endpoint.model}") for endpoint in phase.task.endpoints.all()),
        ]
        fields["parent"].choices = [
            ("", ""),
            *((parent.pk, f"{parent.pk}: {parent}") for parent in get_parent_candidates(team.pk, phase)),
        ]
        repository = get_team_repository(team)
        fields["reference"].widget.attrs["placeholder"] = f"{repository}/system:1" if repository else ""
        is_applicable = {
            "image": fields["image"].queryset.exists(),
            "reference": repository or settings.OTHER_REGISTRIES,
            "resources": len(fields["resources"].choices) > 1,
            "endpoint": len(fields["endpoint"].choices) > 1,
            "parent": len(fields["parent"].choices) > 1,
            "models": fields["models"].choices,
        }
        for name, applicable in is_applicable.items():
            if not applicable:
                fields[name].widget = fields[name].hidden_widget()

    def create_submission(self, request: AuthenticatedRequest, team: Team, phase: Phase) -> Submission:
        values = self.cleaned_data
        image = PendingImage(values["sha256"], values["size"] or 0) if values["sha256"] else values["image"]
        if values["reference"] and not values["sha256"]:
            image = RegistryImage(values["reference"])
        if values["code"] and (image or values["archive"]):
            raise RuleViolationError("Choose either code or an image, not both.")
        if values["code"]:
            code_archive = store_code(request.user, team, get_upload_path(values["code"]))
            image = register_build(request.user, team, code_archive.digest, values["runtime"])
        digest = compute_sha256(get_upload_path(values["archive"])) if values["archive"] else values["sha256"]
        interrupted = find_interrupted_submission(team, phase, digest) if digest else None
        if values["archive"]:
            check_team_eligibility(team)
            image = add_image(request.user, team, get_upload_path(values["archive"]))
            # Preselect the stored image, so that a rejected submission needs no second upload.
            self.data = request.POST.copy()
            self.data["image"] = str(image.pk)
        if image is None:
            raise RuleViolationError("Choose a zip of code, or the file that docker save wrote.")
        option_names = ("command", "name", "track", "resources", "models", "endpoint", "parent", "training")
        options = {key: values[key] for key in option_names}
        if interrupted is None:
            return submit(request.user, team, phase, image, details=self.get_details(), **options)
        # With its key, `submit` returns the interrupted submission if the options are the same.
        with suppress(IdempotencyKeyError):
            if " ".join(values["name"].split()) in ("", interrupted.name):
                submit(request.user, team, phase, image, idempotency_key=interrupted.idempotency_key, **options)
                update_details(
                    request.user, interrupted, **{key: text for key, text in self.get_details().items() if text}
                )
                return interrupted
        raise RuleViolationError(
            f"Submission {interrupted.pk} already has this archive, with another name, command or option, and its "
            "upload was interrupted. Open it from your team's page to resume or cancel it."
        )


class PredictionsForm(SubmissionForm):
    predictions = forms.FileField(
        label="Predictions file",
        help_text="CSV, TSV, JSON, Parquet, xlsx or npy with an id and a prediction, or a zip.",
    )
    field_order = ["predictions"]

    def __init__(self, phase: Phase, data: Any, files: Any) -> None:
        super().__init__(phase, data, files, auto_id="file_%s")

    def create_submission(self, request: AuthenticatedRequest, team: Team, phase: Phase) -> Submission:
        name, track, upload = (self.cleaned_data[key] for key in ("name", "track", "predictions"))
        file = PredictionsFile(get_upload_path(upload), upload.name)
        return submit(request.user, team, phase, file, name=name, track=track, details=self.get_details())


def _list_image_choices(team: Team, images: QuerySet[Image]) -> list[tuple[object, str]]:
    """Return choices for `images`. Each label has the image's last system name and its last disclosed hidden score."""
    names = Submission.objects.filter(image=OuterRef("pk")).exclude(name="").order_by("-id").values("name")
    runs = Run.objects.filter(submission__image=OuterRef("pk"), hidden=True, state=RunState.FINISHED).order_by("-id")
    annotated = images.annotate(name=Subquery(names[:1]), run_id=Subquery(runs.values("id")[:1]))[:MAX_IMAGE_CHOICES]
    summaries = load_run_summaries(team, filter(None, (image.run_id for image in annotated)))
    choices: list[tuple[object, str]] = [("", "")]
    for image in annotated:
        summary = summaries.get(image.run_id, RunSummary())
        parts = [
            image.name or ("" if image.is_from_code else image.reference),
            *(f"{item.metric} {item.value}" for item in summary.values[:1]),
            f"{image}, {image.size / 2**20:,.0f} MB, uploaded {image.created_at:%Y-%m-%d %H:%M} UTC",
        ]
        choices.append((image.pk, ", ".join(filter(None, parts))))
    return choices


def _format_resources(resources: dict[str, Any]) -> str:
    gpus = f"{resources['gpus']} GPU{pluralize(resources['gpus'])}, " if resources["gpus"] else ""
    limits = "{cpus:g} CPUs, {memory_mb:,} MB, {time_s:,g} s".format(**resources)
    return f"{resources['name']}: {gpus}{limits}{'' if resources['served'] else ' (no worker online)'}"
