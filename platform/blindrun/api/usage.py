"""API operations on a team's storage and worker time."""

from ninja import Router

from blindrun.api.access import SIGNED_IN, require_user_team
from blindrun.core.schemas.teams import TeamUsageOut
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import get_submission_or_404
from blindrun.services.usage import deletion
from blindrun.services.usage.limits import get_usage

router = Router(auth=SIGNED_IN, tags=["teams"])


@router.get("tasks/{slug:slug}/team/usage")
def show_usage(request: AuthenticatedRequest, slug: str) -> TeamUsageOut:
    """Return your team's storage and worker time, with their limits."""
    return get_usage(require_user_team(request, slug))


@router.delete("tasks/{slug:slug}/team/unused-files", response={204: None})
def delete_unused_files(request: AuthenticatedRequest, slug: str) -> None:
    """Delete the files of your team's failed and cancelled submissions, and its unused images."""
    deletion.delete_unused_files(request.user, require_user_team(request, slug))


@router.delete("submissions/{int:id}/files", response={204: None})
def delete_submission_files(request: AuthenticatedRequest, id: int) -> None:
    """Delete the files of a submission that no hidden run has used, such as a training stage."""
    submission = get_submission_or_404(request, id)
    deletion.delete_submission_files(request.user, submission)
