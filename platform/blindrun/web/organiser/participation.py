"""The organiser pages for registration questions, anonymity, contact and public data, and the registrations' export."""

from typing import Any

from django import forms
from django.db import transaction
from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.views.decorators.http import require_POST, require_safe

from blindrun.core.licences import MAX_LICENCE_CHARACTERS
from blindrun.core.schemas.registration import KEY_PATTERN, MAX_LABEL_CHARACTERS
from blindrun.export.registrations import export_registrations
from blindrun.http.attachments import send_attachment
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.confirmation import confirm_action
from blindrun.models import Task
from blindrun.models.tasks import MAX_DATA_NOTICE_CHARACTERS
from blindrun.services.tasks.content import update_task
from blindrun.services.tasks.creation import lock_task
from blindrun.web.conflicts import atomic_post, lock_form_records
from blindrun.web.decorators import organiser_required
from blindrun.web.forms import MultilineField, capture_form_errors, flash_errors, get_form_data, precheck_posted_text
from blindrun.web.pages import redirect_with_message, render_organiser_page


class ParticipationForm(forms.Form):
    contact_email = forms.EmailField(
        label="Contact address", required=False, max_length=254, help_text="Shown to everyone on the task's overview."
    )
    accepts_questions = forms.BooleanField(
        label="Signed-in users can post questions",
        required=False,
        help_text="Others see a question only when you publish it.",
    )
    requires_member_names = forms.BooleanField(label="Each member must give their name", required=False)
    anonymises_teams = forms.BooleanField(
        label="Teams are anonymous until a phase's results are published",
        required=False,
        help_text="Others see an alias for each team. Turning this off shows every name at once.",
    )
    public_data = forms.BooleanField(
        label="Anyone can download the public data, without an account or the terms",
        required=False,
        help_text="The training data, the starter kit, and shared splits whose labels are public or that are retired.",
    )
    data_licence = forms.CharField(
        label="The data's licence",
        required=False,
        max_length=MAX_LICENCE_CHARACTERS,
        help_text="An SPDX identifier, such as CC-BY-4.0. For a licence of your own, enter LicenseRef-Own.",
    )
    data_notice = MultilineField(
        label="Attribution and conditions",
        rows=4,
        required=False,
        max_length=MAX_DATA_NOTICE_CHARACTERS,
        help_text="Markdown, shown with the licence.",
    )


class RegistrationQuestionForm(forms.Form):
    label = forms.CharField(label="Question", max_length=MAX_LABEL_CHARACTERS)
    key = forms.RegexField(
        KEY_PATTERN,
        help_text="Its name in the export and in commands, such as country.",
        error_messages={"invalid": "Enter up to 40 lower-case letters, digits, _ or -, starting with a letter."},
    )
    type = forms.ChoiceField(choices=[("text", "Text"), ("choice", "One of a list"), ("checkbox", "Checkbox")])
    choices = MultilineField(rows=4, required=False, max_length=80_000, help_text="For a list: one on each line.")
    required = forms.BooleanField(label="An answer is required, or the checkbox must be ticked", required=False)

    def clean_choices(self) -> list[str]:
        return [line for line in self.cleaned_data["choices"].splitlines() if line.strip()]


@organiser_required
@atomic_post
def edit_participation(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    precheck_posted_text(request, task, "data_notice")
    lock_form_records(request, task)
    form = ParticipationForm(*get_form_data(request), initial=forms.model_to_dict(task, ParticipationForm.base_fields))
    if form.is_valid():
        consequences = _list_disclosures(task, form.cleaned_data)
        with capture_form_errors(form), transaction.atomic():
            update_task(request.user, task, **form.cleaned_data)
            if consequences:  # after the validation, so that nobody confirms invalid settings
                confirm_action(request, "Save these settings", *consequences)
            return redirect_with_message(request, "The settings are saved.", "organise_participation", task.slug)
    return render_organiser_page(request, task, "organiser/participation.html", tab="settings", form=form)


@organiser_required
@atomic_post
def edit_question(request: AuthenticatedRequest, task: Task, key: str = "") -> HttpResponse:
    """Add a registration question, or change the one with `key`."""
    lock_form_records(request, task)
    question = task.registration_questions[_get_index(task, key)] if key else {}
    initial = question | {"choices": "\n".join(question.get("choices", []))}
    form = RegistrationQuestionForm(*get_form_data(request), initial=initial)
    form.fields["key"].disabled = bool(key)  # the stored answers refer to it
    if form.is_valid():
        with capture_form_errors(form):
            questions = list(task.registration_questions)
            index = _get_index(task, key) if key else len(questions)
            questions[index : index + 1] = [form.cleaned_data]
            update_task(request.user, task, registration_questions=questions)
            return redirect_with_message(request, "The question is saved.", "organise_participation", task.slug)
    return render_organiser_page(request, task, "organiser/registration_question.html", tab="settings", form=form)


@require_POST
@organiser_required
def move_question_up(request: AuthenticatedRequest, task: Task, key: str) -> HttpResponse:
    with flash_errors(request), transaction.atomic():
        questions, index = _lock_questions(task), _get_index(task, key)
        questions.insert(max(index - 1, 0), questions.pop(index))
        update_task(request.user, task, registration_questions=questions)
    return redirect("organise_participation", task.slug)


@require_POST
@organiser_required
def remove_question(request: AuthenticatedRequest, task: Task, key: str) -> HttpResponse:
    confirm_action(request, "Remove this question", "Its answers are kept.")
    with flash_errors(request, success="The question is removed."), transaction.atomic():
        questions = [question for question in _lock_questions(task) if question["key"] != key]
        update_task(request.user, task, registration_questions=questions)
    return redirect("organise_participation", task.slug)


@require_safe
@organiser_required
def download_registrations(request: AuthenticatedRequest, task: Task, name: str) -> HttpResponseBase:
    return send_attachment(export_registrations(request.user, task, name))


def _list_disclosures(task: Task, settings: dict[str, Any]) -> list[str]:
    """Return a sentence for each thing that applying `settings` to `task` makes public."""
    consequences = []
    if settings["public_data"] and not task.public_data:
        consequences.append("Anyone can then download the training data. Copies cannot be recalled.")
    if task.anonymises_teams and not settings["anonymises_teams"]:
        consequences.append("Every leaderboard that shows scores then shows the teams' names.")
    return consequences


def _lock_questions(task: Task) -> list[dict[str, Any]]:
    """Lock `task`, and return a copy of its current registration questions."""
    lock_task(task)
    return list(task.registration_questions)


def _get_index(task: Task, key: str) -> int:
    for index, question in enumerate(task.registration_questions):
        if question["key"] == key:
            return index
    raise Http404
