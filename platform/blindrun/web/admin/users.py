"""The admin page for users: organiser approval and admin rights."""

from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.confirmation import confirm_action
from blindrun.models import User
from blindrun.services.tasks import roles
from blindrun.web.decorators import admin_required
from blindrun.web.forms import flash_errors
from blindrun.web.pages import get_search_query, paginate, redirect_back


@admin_required
def user_list(request: AuthenticatedRequest) -> HttpResponse:
    query = get_search_query(request)
    condition = Q(email__icontains=query) if query else Q(is_admin=True) | Q(can_create_tasks=True)
    page = paginate(request, User.objects.filter(condition).order_by("email"))
    return render(request, "admin/users.html", {"page": page, "query": query})


@require_POST
@admin_required
def approve_organiser(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    with flash_errors(request, success="The user can now create tasks."):
        roles.approve_organiser(request.user, get_object_or_404(User, pk=pk), approved=True)
    return redirect_back(request, "admin")


@require_POST
@admin_required
def withdraw_approval(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    with flash_errors(request, success="The user can no longer create tasks, and keeps their existing tasks."):
        roles.approve_organiser(request.user, get_object_or_404(User, pk=pk), approved=False)
    return redirect_back(request, "admin")


@require_POST
@admin_required
def promote_user(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    account = get_object_or_404(User, pk=pk)
    confirm_action(
        request, "Make this user an admin", f"{account} can then approve organisers and remove other admins."
    )
    with flash_errors(request, success="The user is now an admin."):
        roles.set_admin(request.user, account, admin=True)
    return redirect_back(request, "admin")


@require_POST
@admin_required
def demote_user(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    account = get_object_or_404(User, pk=pk)
    confirm_action(request, "Remove this admin", f"{account} keeps the account, without the admin pages.")
    with flash_errors(request, success="The user is no longer an admin."):
        roles.set_admin(request.user, account, admin=False)
    is_still_admin = User.objects.filter(pk=request.user.pk, is_admin=True).exists()
    return redirect_back(request, "admin") if is_still_admin else redirect("home")
