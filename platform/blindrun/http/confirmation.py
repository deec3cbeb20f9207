"""The confirmation page, which sends the fields of the original POST again with the user's answer."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.cache import add_never_cache_headers
from django.utils.deprecation import MiddlewareMixin

from blindrun.core.confirmation import ConfirmationRequiredError, require_confirmation
from blindrun.http.middleware import get_local_url
from blindrun.models.form_requests import FORM_TOKEN_FIELD

ANSWER_FIELD, CANCEL_URL_FIELD = "confirmation", "confirmation_cancel_url"
_REGENERATED_FIELDS = {ANSWER_FIELD, CANCEL_URL_FIELD, FORM_TOKEN_FIELD, "csrfmiddlewaretoken"}


def get_confirmation(request: HttpRequest) -> str:
    """Return the answer for `require_confirmation`, which is empty until the user has seen the confirmation page."""
    return request.POST.get(ANSWER_FIELD, "")


def confirm_action(request: HttpRequest, action: str, *consequences: str) -> None:
    """Show the confirmation page for `action`, unless `request` comes from it. Check permissions before this call."""
    require_confirmation(get_confirmation(request), action, consequences)


class ConfirmationMiddleware(MiddlewareMixin):
    """Render the confirmation page for a view that raises ConfirmationRequiredError. It cannot send files again."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, ConfirmationRequiredError):
            return None
        cancel_url = request.POST.get(CANCEL_URL_FIELD) or request.headers.get("Referer", "")
        context = {
            "confirmation": error.confirmation,
            "error": error,
            "cancel_url": get_local_url(request, cancel_url),
            "posted_fields": [
                (name, value)
                for name, values in request.POST.lists()
                if name not in _REGENERATED_FIELDS
                for value in values
            ],
        }
        response = render(request, "confirmation.html", context)
        add_never_cache_headers(response)
        return response
