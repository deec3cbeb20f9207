"""Detection of stale forms: a field whose stored value changed after it was rendered makes its form invalid."""

import hashlib
from contextlib import ExitStack
from functools import cached_property, wraps
from typing import Any

from django import forms
from django.core.exceptions import ObjectDoesNotExist
from django.db import transaction
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponseBase
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.text import Truncator

from blindrun.models import Task
from blindrun.services.tasks.creation import lock_task
from blindrun.web.decorators import View

VERSION_PREFIX = "version-"
MAX_QUOTED_CHARACTERS = 200


class VersionedBoundField(forms.BoundField):
    """The bound field of every form. One that has an initial value is rendered with a digest of that value.

    If a POST has another digest than the current one, the form gets an error. It is then rendered with the user's
    value where the user edited the field, and otherwise with the current one. A POST without the digest is not checked.
    """

    _is_conflict_reported = False

    def as_widget(self, *arguments: Any, **options: Any) -> SafeString:
        html = super().as_widget(*arguments, **options)
        if self._current_version is None:
            return html
        name = VERSION_PREFIX + self.html_name
        return format_html('{}<input type="hidden" name="{}" value="{}">', html, name, self._current_version)

    @property
    def data(self) -> Any:
        """The value to validate and render. Validation reads it for every field, so this also reports a conflict."""
        posted = super().data
        posted_version = self.form.data.get(VERSION_PREFIX + self.html_name)
        if not posted_version or self._current_version in (None, posted_version, self._compute_version(posted)):
            return posted
        is_edited = self._compute_version(posted) != posted_version
        if not self._is_conflict_reported:
            self._is_conflict_reported = True
            self.form.add_error(None, forms.ValidationError(self._describe_conflict(is_edited), code="conflict"))
        return posted if is_edited else self.field.prepare_value(self.initial)

    @cached_property
    def _current_version(self) -> str | None:
        widget = self.field.widget
        is_untracked = self.field.disabled or isinstance(widget, forms.FileInput | forms.PasswordInput)
        # A callable, such as the current time, is no stored value.
        has_initial = self.name in self.form.initial or not (self.field.initial is None or callable(self.field.initial))
        return self._compute_version(self.initial) if has_initial and not is_untracked else None

    def _format_value(self, value: Any) -> list[str]:
        """Return `value` as a browser posts it, so that an initial and a posted value can be compared."""
        if isinstance(self.field.widget, forms.CheckboxInput):
            return ["on" if value else "off"]
        formatted = self.field.widget.format_value(self.field.prepare_value(value))
        texts = formatted if isinstance(formatted, list) else [formatted]
        return sorted(str(text).replace("\r\n", "\n") for text in texts if text)

    def _compute_version(self, value: Any) -> str:
        return hashlib.sha256(repr(self._format_value(value)).encode()).hexdigest()[:16]

    def _describe_conflict(self, is_edited: bool) -> str:
        if self.is_hidden:
            return f"{self.label} changed after you opened this page. Read the new version, then submit the form again."
        problem = f"Nothing was saved, because “{self.label}” changed after you opened this page."
        if not is_edited:
            return f"{problem} The form now has its new value and your other input: check it, and save again."
        labels = {str(value): str(label) for value, label in getattr(self.field, "choices", ())}
        current = ", ".join(labels.get(text, text) for text in self._format_value(self.initial))
        quoted = f"“{Truncator(current).chars(MAX_QUOTED_CHARACTERS)}”" if current else "empty"
        return f"{problem} It is now {quoted}. The form has your value, and saving again replaces that one."


def atomic_post(view: View) -> View:
    """Let `view` call `lock_form_records`, whose transaction then ends with the view."""

    @wraps(view)
    def wrapper(request: HttpRequest, *arguments: object, **parameters: object) -> HttpResponseBase:
        with ExitStack() as request.META["blindrun.form_transaction"]:
            return view(request, *arguments, **parameters)

    return wrapper


def lock_form_records(request: HttpRequest, *records: Model | QuerySet[Any] | None) -> None:
    """For a POST, begin a transaction, lock `records` in their order and reload them. Raise Http404 if one is gone.

    A view with `atomic_post` calls it before it reads a form's stored values. A task must precede its teams.
    """
    if request.method != "POST":
        return
    request.META["blindrun.form_transaction"].enter_context(transaction.atomic())
    for record in records:
        try:
            match record:
                case Task():
                    lock_task(record)
                case Model():
                    record.refresh_from_db(from_queryset=type(record)._base_manager.select_for_update(no_key=True))
                case QuerySet():
                    list(record.select_for_update())
        except ObjectDoesNotExist:
            raise Http404 from None


def add_version_field(form: forms.BaseForm, name: str, *, label: str, value: object) -> None:
    """Make `form` stale when `value` changes, which its page shows outside any field. `label` starts the error.

    The hidden field `name` is also a key of `cleaned_data`.
    """
    form.fields[name] = forms.CharField(label=label, required=False, widget=forms.HiddenInput)
    form.initial = {**form.initial, name: hashlib.sha256(repr(value).encode()).hexdigest()}
