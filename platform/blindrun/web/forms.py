"""Form helpers: the renderer, a multi-line text field, and the display of service errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import TemporaryUploadedFile
from django.forms.renderers import TemplatesSetting
from django.http import HttpRequest, JsonResponse

from blindrun.core.confirmation import ConfirmationRequiredError
from blindrun.core.formatting import sanitise_for_database
from blindrun.models import Task
from blindrun.services.tasks.leak_checks import precheck_leaks
from blindrun.web.conflicts import VersionedBoundField
from blindrun_tasks.errors import InputError


class FormRenderer(TemplatesSetting):
    form_template_name = "forms/form.html"
    bound_field_class = VersionedBoundField


class MultilineField(forms.CharField):
    """A text area that keeps indentation, normalises line endings, and treats whitespace alone as empty."""

    def __init__(self, *, rows: int, **options: Any) -> None:
        super().__init__(widget=forms.Textarea({"rows": rows}), strip=False, **options)

    def to_python(self, value: Any) -> str:
        text = (super().to_python(value) or "").replace("\r\n", "\n")
        return text if text.strip() else ""


@contextmanager
def capture_form_errors(form: forms.BaseForm, field: str | None = None) -> Iterator[None]:
    """Catch an InputError or ValidationError and add it to `form`, so that the view can render the form again."""
    try:
        yield
    except ConfirmationRequiredError:
        raise
    except InputError as error:
        form.add_error(field, str(error))
    except ValidationError as error:
        form.add_error(None, error.messages)


@contextmanager
def flash_errors(request: HttpRequest, *, success: str = "") -> Iterator[None]:
    """Catch an InputError and show it as a message on the next page. Without one, show `success`, if given."""
    try:
        yield
    except ConfirmationRequiredError:
        raise
    except InputError as error:
        messages.error(request, str(error))
    else:
        if success:
            messages.success(request, success)


def build_form_error_json(form: forms.BaseForm) -> JsonResponse:
    """Return the errors of `form` as the API would, for a page's script that has posted it."""
    detail = " ".join(str(error) for errors in form.errors.values() for error in errors)
    return JsonResponse({"detail": detail}, status=400)


def precheck_posted_text(request: HttpRequest, task: Task, *names: str, strips: bool = False) -> None:
    """Call `precheck_leaks` for the posted fields `names`, as lines of one text, before a view takes its locks."""
    if request.method == "POST":
        values = [request.POST.get(name, "").replace("\r\n", "\n") for name in names]
        text = "\n".join(map(str.strip, values) if strips else values)
        precheck_leaks(task, texts=[sanitise_for_database(text)])


def get_upload_path(upload: TemporaryUploadedFile) -> Path:
    return Path(upload.temporary_file_path())


def get_form_data(request: HttpRequest) -> tuple[Any, Any]:
    """Return a form's `data` and `files` arguments: bound for a POST, even an empty one, and unbound otherwise."""
    return (request.POST, request.FILES) if request.method == "POST" else (None, None)
