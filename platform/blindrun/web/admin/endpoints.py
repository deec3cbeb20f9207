"""The admin page for model endpoints."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters, sensitive_variables
from django.views.decorators.http import require_POST

from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.confirmation import confirm_action
from blindrun.models import Endpoint
from blindrun.services.endpoints import administration
from blindrun.web.conflicts import atomic_post, lock_form_records
from blindrun.web.decorators import admin_required
from blindrun.web.forms import capture_form_errors, flash_errors, get_form_data
from blindrun.web.pages import redirect_with_message


class EndpointForm(forms.ModelForm):
    api_key = forms.CharField(
        label="API key",
        required=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="It is never shown again. Leave it empty to keep the stored key.",
    )
    removes_key = forms.BooleanField(label="Remove the stored key", required=False)
    field_order = ["name", "url", "model", "api_key", "removes_key"]

    class Meta:
        model = Endpoint
        fields = [
            *("name", "url", "model", "description", "cache_isolation", "token_budget", "smoke_token_budget"),
            *("default_max_tokens", "max_concurrent_calls", "max_concurrent_runs"),
        ]
        labels = {
            "url": "Base URL",
            "token_budget": "Tokens of a hidden run",
            "smoke_token_budget": "Tokens of a smoke run",
            "default_max_tokens": "Default output tokens of a call",
            "max_concurrent_calls": "Concurrent calls of a run",
            "max_concurrent_runs": "Concurrent runs",
        }
        help_texts = {
            "url": "As the workers reach it. With a new host, organisers must offer it again.",
            "model": "Its name on that server.",
            "description": "For organisers and teams, such as who operates the server.",
            "cache_isolation": "It keeps a smoke run from reading a hidden run's prompts out of the server's cache. "
            "Embeddings need cache_salt or none.",
            "max_concurrent_runs": "With more than 1, two approved teams can signal to each other through its load.",
        }

    def __init__(self, data: Any = None, files: Any = None, *, instance: Endpoint | None) -> None:
        super().__init__(data, files, instance=instance)
        self.fields["name"].disabled = instance is not None
        if not (instance and instance.encrypted_key):
            del self.fields["removes_key"]
            self.fields["api_key"].help_text = "It is never shown again. Leave it empty if the server needs none."


@sensitive_post_parameters("api_key")
@sensitive_variables()
@admin_required
@atomic_post
def endpoint_list(request: AuthenticatedRequest) -> HttpResponse:
    """List the endpoints, and add one or change the one that the query parameter `edit` names."""
    edited_endpoint = Endpoint.objects.filter(name=request.GET.get("edit", "").replace("\0", "")).first()
    lock_form_records(request, Endpoint.objects.all(), edited_endpoint)
    form = EndpointForm(*get_form_data(request), instance=edited_endpoint)
    if form.is_valid():
        with capture_form_errors(form):
            values = dict(form.cleaned_data)
            values["api_key"] = values["api_key"] or ("" if values.get("removes_key") else None)
            values.pop("removes_key", None)
            administration.save_endpoint(request.user, **values)
            message = "The endpoint is saved. It applies to runs that start from now on."
            return redirect_with_message(request, message, "admin_endpoints")
    context = {"form": form, "is_editing": edited_endpoint is not None}
    return render(request, "admin/endpoints.html", context | {"endpoints": Endpoint.objects.prefetch_related("tasks")})


@require_POST
@admin_required
def delete_endpoint(request: AuthenticatedRequest, name: str) -> HttpResponse:
    confirm_action(request, "Delete this endpoint", f"The key of “{name}” is deleted too, and its queued runs wait.")
    with flash_errors(request, success="The endpoint is deleted."):
        administration.delete_endpoint(request.user, name)
    return redirect("admin_endpoints")
