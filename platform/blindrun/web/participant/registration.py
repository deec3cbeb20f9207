"""Form fields for the registration questions and contact details, and the page on which a member changes them."""

from typing import Any

from django import forms
from django.http import HttpResponse

from blindrun.core.schemas.registration import MAX_ANSWER_CHARACTERS, MAX_CONTACT_CHARACTERS, RegistrationQuestion
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import get_user_team_or_404
from blindrun.models import Task, User
from blindrun.services.teams import membership
from blindrun.services.teams.registration import CONTACT_FIELDS, list_questions
from blindrun.web.conflicts import atomic_post, lock_form_records
from blindrun.web.decorators import authentication_required
from blindrun.web.forms import MultilineField, capture_form_errors, get_form_data
from blindrun.web.pages import redirect_with_message, render_task_page

_ANSWER_PREFIX = "answer_"
_CONTACT_LABELS = {
    "full_name": ("Your name", "Only your team and the organisers see your contact details."),
    "institution": ("Your institution", ""),
    "other_contact": ("Another way to reach you", "Such as a telephone number or a chat name."),
}


def add_registration_fields(
    form: forms.Form, task: Task, user: User, *, answers: dict[str, str] | None = None, is_trial: bool = False
) -> None:
    """Add the contact fields of `user` to `form`, before its checkbox for the terms.

    With `answers`, also add the questions of `task` with those initial values. A trial team needs no value.
    """
    for question in list_questions(task) if answers is not None else ():
        field = form.fields[_ANSWER_PREFIX + question.key] = _create_answer_field(question)
        answer = (answers or {}).get(question.key, "")
        field.label, field.initial = question.label, answer == "yes" if question.type == "checkbox" else answer
        field.required = question.required and not is_trial
    # A user who registers for another task starts from the details of the last one.
    last_membership = user.memberships.filter(task=task).first() or user.memberships.order_by("id").last()
    for name, (label, help_text) in _CONTACT_LABELS.items():
        form.fields[name] = forms.CharField(
            label=label,
            help_text=help_text,
            max_length=MAX_CONTACT_CHARACTERS,
            required=name == "full_name" and task.requires_member_names and not is_trial,
            initial=getattr(last_membership, name, ""),
        )
    form.order_fields([name for name in form.fields if name != "accepts_terms"])


def get_service_arguments(form: forms.Form) -> dict[str, Any]:
    """Return the cleaned data of `form`, with the fields of `add_registration_fields` as `contact` and `answers`."""
    arguments = dict(form.cleaned_data)
    arguments["contact"] = {name: arguments.pop(name) for name in CONTACT_FIELDS}
    for name in form.cleaned_data:
        if name.startswith(_ANSWER_PREFIX):
            value = arguments.pop(name)
            answer = ("yes" if value else "no") if isinstance(value, bool) else value
            arguments.setdefault("answers", {})[name.removeprefix(_ANSWER_PREFIX)] = answer
    return arguments


@authentication_required
@atomic_post
def edit_registration(request: AuthenticatedRequest, slug: str) -> HttpResponse:
    team, form = get_user_team_or_404(request, slug), forms.Form(*get_form_data(request))
    lock_form_records(request, team)
    add_registration_fields(form, team.task, request.user, answers=team.registration_answers, is_trial=team.is_trial)
    if form.is_valid():
        with capture_form_errors(form):
            membership.update_team(request.user, team, name=team.name, **get_service_arguments(form))
            return redirect_with_message(request, "Saved.", "team", slug)
    return render_task_page(request, team.task, "participant/registration.html", team=team, form=form)


def _create_answer_field(question: RegistrationQuestion) -> forms.Field:
    if question.type == "checkbox":
        return forms.BooleanField()
    if question.type == "choice":
        return forms.ChoiceField(choices=[(choice, choice) for choice in ("", *question.choices)])
    return MultilineField(rows=2, max_length=MAX_ANSWER_CHARACTERS)
