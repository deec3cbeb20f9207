"""The privacy notice and the imprint, and the export and deletion of accounts."""

from django import forms
from django.contrib import auth
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from blindrun.export.account import open_account_export
from blindrun.http.attachments import send_attachment
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.confirmation import get_confirmation
from blindrun.models import LegalPage, User
from blindrun.models.legal import MAX_LEGAL_PAGE_CHARACTERS
from blindrun.services import legal
from blindrun.services.deletion import accounts
from blindrun.web.conflicts import atomic_post, lock_form_records
from blindrun.web.decorators import admin_required, authentication_required
from blindrun.web.forms import MultilineField, capture_form_errors, flash_errors, get_form_data
from blindrun.web.pages import redirect_with_message


class LegalPagesForm(forms.Form):
    privacy = MultilineField(label="Privacy notice", rows=16, required=False, max_length=MAX_LEGAL_PAGE_CHARACTERS)
    imprint = MultilineField(rows=8, required=False, max_length=MAX_LEGAL_PAGE_CHARACTERS)


@require_safe
def legal_page(request: HttpRequest, name: str) -> HttpResponse:
    return render(request, "legal.html", {"legal_page": legal.get_legal_page(name)})


@admin_required
@atomic_post
def edit_legal_pages(request: AuthenticatedRequest) -> HttpResponse:
    lock_form_records(request, LegalPage.objects.order_by("name"))
    form = LegalPagesForm(*get_form_data(request), initial=dict(LegalPage.objects.values_list("name", "body")))
    if form.is_valid():
        with capture_form_errors(form), transaction.atomic():
            for name in LegalPage.Name.values:
                legal.set_legal_page(request.user, name, body=form.cleaned_data[name])
            return redirect_with_message(request, "The privacy notice and the imprint are saved.", "admin_legal")
    return render(request, "admin/legal.html", {"form": form})


@require_safe
@never_cache
@authentication_required
def export_account(request: AuthenticatedRequest) -> HttpResponseBase:
    return send_attachment(open_account_export(request.user))


@require_POST
@authentication_required
def delete_own_account(request: AuthenticatedRequest) -> HttpResponse:
    return _delete_account(request, request.user, "account")


@require_POST
@admin_required
def delete_other_account(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    return _delete_account(request, get_object_or_404(User, pk=pk), "admin")


def _delete_account(request: AuthenticatedRequest, account: User, return_route: str) -> HttpResponse:
    with flash_errors(request, success="The account is deleted."):
        accounts.delete_account(request.user, account, confirmation=get_confirmation(request))
        if account.pk == request.user.pk:
            auth.logout(request)
            return_route = "home"
    return redirect(return_route)


urlpatterns = [
    path("privacy/", legal_page, {"name": "privacy"}, name="privacy"),
    path("imprint/", legal_page, {"name": "imprint"}, name="imprint"),
    path("account/export/", export_account, name="export_account"),
    path("account/delete/", delete_own_account, name="delete_account"),
    path("admin/legal/", edit_legal_pages, name="admin_legal"),
    path("admin/users/<int:pk>/delete/", delete_other_account, name="admin_delete_user"),
]
