"""The permanent page and files of a results version, and the organisers' page that creates versions."""

from http import HTTPStatus

from django import forms
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from blindrun.access.precision import EXACT_DECIMALS
from blindrun.core.errors import NotFoundError
from blindrun.core.schemas.results_versions import CITATION_BIB
from blindrun.http.attachments import send_attachment
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.confirmation import confirm_action
from blindrun.http.lookups import get_phase_or_404
from blindrun.models import ResultsVersion, Task
from blindrun.queries import results_versions as queries
from blindrun.services.tasks import results_versions
from blindrun.services.tasks.disclosure import list_publication_consequences
from blindrun.web.decorators import organiser_required
from blindrun.web.forms import MultilineField, capture_form_errors, get_form_data
from blindrun.web.pages import paginate, redirect_with_message, render_organiser_page
from blindrun.web.results.leaderboard_table import MAX_METRIC_COLUMNS


class ResultsVersionForm(forms.Form):
    authors = MultilineField(rows=4, help_text="One on each line, as “Family, Given” or an organisation's name.")
    licence = forms.ChoiceField(choices=ResultsVersion.Licence.choices)
    doi = forms.CharField(label="DOI", required=False, help_text="Optional: one that you have reserved on Zenodo.")

    def clean_authors(self) -> list[str]:
        return str(self.cleaned_data["authors"]).splitlines()


@require_safe
def version_detail(request: HttpRequest, version_key: str) -> HttpResponse:
    version = queries.get_version(request.user, version_key)
    description = queries.describe_versions([version])[0]
    context: dict[str, object] = {"version": description, "phase": version.phase, "redacted_at": version.redacted_at}
    if description.files:
        document = queries.load_document(version)
        track = next((track for track in document.tracks if track.name == request.GET.get("track")), document.tracks[0])
        metrics, page = track.metrics[:MAX_METRIC_COLUMNS], paginate(request, track.rows)
        context |= {
            "document": document,
            "track": track,
            "metrics": metrics,
            "is_lower_better": track.better[metrics[0]] == "lower",
            "page": page,
            "rows": [(row, [row.metrics.get(metric) for metric in metrics]) for row in page],
            "decimals": EXACT_DECIMALS,
            "bibtex": queries.read_version_file(version, CITATION_BIB).decode().strip(),
        }
    status = HTTPStatus.GONE if description.status == "withdrawn" else HTTPStatus.OK
    return render(request, "results/version.html", context, status=status)


@require_safe
def download_version_file(request: HttpRequest, version_key: str, file_name: str) -> HttpResponseBase:
    version = queries.get_version(request.user, version_key)
    if queries.is_withdrawn(version):
        return version_detail(request, version_key)
    return send_attachment(queries.open_version_file(version, file_name))


@organiser_required
def version_list(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    """List the versions of the phase `pk`, and request another on POST."""
    phase = get_phase_or_404(task, pk)
    versions = queries.get_visible_versions(request.user, task)
    latest = versions.first()
    initial = {"authors": "\n".join(latest.authors), "licence": latest.licence} if latest else {}
    form = ResultsVersionForm(*get_form_data(request), initial=initial)
    if form.is_valid():
        if not phase.published:
            confirm_action(request, "Publish these results", *list_publication_consequences(phase))
        with capture_form_errors(form):
            return redirect(results_versions.request_results_version(request.user, phase, **form.cleaned_data))
    descriptions = queries.describe_versions(versions.filter(phase=phase))
    return render_organiser_page(
        request, task, "organiser/results_versions.html", tab="overview", phase=phase, form=form, versions=descriptions
    )


@require_POST
@organiser_required
def withdraw_version(request: AuthenticatedRequest, task: Task, version_key: str) -> HttpResponse:
    version = queries.get_version(request.user, version_key)
    if version.phase.task_id != task.pk:
        raise NotFoundError
    confirm_action(
        request, "Withdraw this version", f"The link of version {version.number} permanently shows no results."
    )
    results_versions.withdraw_results_version(request.user, version)
    message = f"Version {version.number} is withdrawn."
    return redirect_with_message(request, message, "organise_results_versions", task.slug, version.phase_id)
