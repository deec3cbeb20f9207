"""API operations on phases, and on the disclosure of their scores."""

from typing import Any

from blindrun.api.organiser.access import PREFIX, OrganiserRequest, create_router
from blindrun.core.schemas.organiser import PhaseDetailOut, PhaseIn, PublicationIn
from blindrun.http.lookups import get_phase_or_404
from blindrun.models import Phase
from blindrun.services.tasks import disclosure, phases
from blindrun.services.tasks.settings import build_phase_fields, describe_phase, parse_phase_settings

router = create_router()
PHASE_PATH = f"{PREFIX}/phases/{{int:id}}"


@router.get(f"{PREFIX}/phases")
def list_phases(request: OrganiserRequest, slug: str) -> list[PhaseDetailOut]:
    return [_serialise_phase(phase) for phase in request.task.phases.select_related("split")]


@router.post(f"{PREFIX}/phases")
def add_phase(request: OrganiserRequest, slug: str, body: PhaseIn) -> PhaseDetailOut:
    return _save_phase(request, None, body.get_values())


@router.patch(PHASE_PATH)
def update_phase(request: OrganiserRequest, slug: str, id: int, body: PhaseIn) -> PhaseDetailOut:
    """Change a phase. A new `time_zone` alone does not move its times."""
    return _save_phase(request, get_phase_or_404(request.task, id), body.get_values())


@router.delete(PHASE_PATH, response={204: None})
def delete_phase(request: OrganiserRequest, slug: str, id: int) -> None:
    """Delete a phase that has no runs."""
    phases.delete_phase(request.user, get_phase_or_404(request.task, id))


@router.post(f"{PHASE_PATH}/release")
def release_scores(request: OrganiserRequest, slug: str, id: int) -> PhaseDetailOut:
    """Show the phase's live scores."""
    disclosure.release_scores(request.user, phase := get_phase_or_404(request.task, id))
    return _serialise_phase(phase)


@router.put(f"{PHASE_PATH}/publication")
def publish_results(request: OrganiserRequest, slug: str, id: int, body: PublicationIn) -> PhaseDetailOut:
    """Publish the final runs of a phase that has ended."""
    disclosure.publish_results(request.user, phase := get_phase_or_404(request.task, id), with_slices=body.with_slices)
    return _serialise_phase(phase)


@router.delete(f"{PHASE_PATH}/publication")
def withdraw_results(request: OrganiserRequest, slug: str, id: int) -> PhaseDetailOut:
    """Withdraw the published results, and their versions."""
    disclosure.withdraw_results(request.user, phase := get_phase_or_404(request.task, id))
    return _serialise_phase(phase)


def _save_phase(request: OrganiserRequest, phase: Phase | None, values: dict[str, Any]) -> PhaseDetailOut:
    fields = build_phase_fields(request.task, phase, parse_phase_settings(values, phase))
    return _serialise_phase(phases.save_phase(request.user, request.task, phase, **fields))


def _serialise_phase(phase: Phase) -> PhaseDetailOut:
    return PhaseDetailOut(id=phase.pk, name=phase.name, published=phase.published, settings=describe_phase(phase))
