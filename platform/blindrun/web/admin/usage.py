"""The admin pages for teams' storage and worker time."""

from django.db.models import Q, Sum
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render

from blindrun.http.authentication import AuthenticatedRequest
from blindrun.models import Team
from blindrun.services.usage.limits import get_usage, set_extra_limits
from blindrun.web.decorators import admin_required
from blindrun.web.forms import get_form_data
from blindrun.web.organiser.forms.teams import ExtraLimitsForm
from blindrun.web.pages import get_search_query, paginate, redirect_with_message


@admin_required
def usage_list(request: AuthenticatedRequest) -> HttpResponse:
    query = get_search_query(request)
    teams = Team.objects.filter(Q(name__icontains=query) | Q(task__slug__icontains=query))
    rows = teams.values("id", "name", "task__slug").annotate(storage_bytes=Sum("storage_charges__size", default=0))
    page = paginate(request, rows.order_by("-storage_bytes", "id"))
    return render(request, "admin/usage.html", {"page": page, "query": query})


@admin_required
def usage_detail(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    team = get_object_or_404(Team, pk=pk)
    form = ExtraLimitsForm(*get_form_data(request), team=team)
    if form.is_valid():
        set_extra_limits(request.user, team, **form.cleaned_data)
        return redirect_with_message(request, "The team's limits are saved.", "admin_team_usage", pk)
    return render(request, "admin/team_usage.html", {"team": team, "usage": get_usage(team), "limits_form": form})
