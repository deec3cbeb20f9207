"""The admin page for resource classes."""

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.confirmation import confirm_action
from blindrun.models import ResourceClass
from blindrun.services.runs import resources
from blindrun.web.admin.forms import ResourceClassForm
from blindrun.web.conflicts import atomic_post, lock_form_records
from blindrun.web.decorators import admin_required
from blindrun.web.forms import capture_form_errors, flash_errors, get_form_data
from blindrun.web.pages import redirect_with_message


@admin_required
@atomic_post
def class_list(request: AuthenticatedRequest) -> HttpResponse:
    """List the resource classes, and add one or change the one that the query parameter `edit` names."""
    edited_name = request.GET.get("edit", "").replace("\0", "")
    edited_class = ResourceClass.objects.filter(name=edited_name).first()
    lock_form_records(request, edited_class)
    form = ResourceClassForm(*get_form_data(request), initial=vars(edited_class) if edited_class else None)
    if form.is_valid():
        with capture_form_errors(form):
            if edited_name:
                resources.update_resource_class(request.user, edited_name, **form.cleaned_data)
            else:
                resources.create_resource_class(request.user, **form.cleaned_data)
            message = "The class is saved. It applies to runs that start from now on."
            return redirect_with_message(request, message, "admin_classes")
    classes = ResourceClass.objects.order_by("gpus", "name")
    context = {"form": form, "classes": classes, "edited_name": edited_name}
    return render(request, "admin/resource_classes.html", context)


@require_POST
@admin_required
def delete_class(request: AuthenticatedRequest, name: str) -> HttpResponse:
    confirm_action(request, "Delete this class", f"Tasks that offer “{name}” lose it.")
    with flash_errors(request, success="The class is deleted."):
        resources.delete_resource_class(request.user, name)
    return redirect("admin_classes")
