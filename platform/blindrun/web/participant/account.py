"""The account page and API tokens."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from blindrun.export.client_wheel import get_wheel_url
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.models import User
from blindrun.services.tokens import create_token, revoke_token
from blindrun.web.decorators import authentication_required
from blindrun.web.forms import capture_form_errors, get_form_data


class PreferencesForm(forms.ModelForm):
    class Meta:
        model = User
        fields = ["mail_when_runs_end"]


class TokenForm(forms.Form):
    name = forms.CharField(
        max_length=60, initial="Command line", help_text="A label that identifies the token in this list."
    )


@authentication_required
def edit_account(request: AuthenticatedRequest) -> HttpResponse:
    form = PreferencesForm(*get_form_data(request), instance=request.user)
    if form.is_valid():
        form.instance.save(update_fields=form.Meta.fields)
        messages.success(request, "Saved.")
        return redirect("account")
    memberships = request.user.memberships.select_related("team", "task").order_by("id")
    return render(request, "participant/account.html", {"form": form, "memberships": memberships})


@never_cache
@authentication_required
def token_list(request: AuthenticatedRequest) -> HttpResponse:
    """List the API tokens, and create one. Only the response to that POST contains the new token."""
    form, token = TokenForm(*get_form_data(request)), ""
    if form.is_valid():
        with capture_form_errors(form):
            token = create_token(request.user, name=form.cleaned_data["name"])
    context = {
        "form": form,
        "new_token": token,
        "tokens": request.user.tokens.order_by("-id"),
        "wheel_url": get_wheel_url(),
    }
    return render(request, "participant/tokens.html", context)


@require_POST
@authentication_required
def revoke(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    revoke_token(request.user, pk)
    return redirect("tokens")
