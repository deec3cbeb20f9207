"""API operations on the caller's account and API tokens."""

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from ninja import Router

from blindrun.access.permissions import can_create_task
from blindrun.api.access import SIGNED_IN
from blindrun.core.schemas.account import AccountOut, PreferencesIn, TokenIn, TokenOut, TokenSecretOut
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.models import ApiToken
from blindrun.services import tokens

router = Router(auth=SIGNED_IN, tags=["account"])


@router.get("me")
def show_account(request: AuthenticatedRequest) -> AccountOut:
    """Return your account and your teams."""
    user = request.user
    return AccountOut(
        email=user.email,
        may_create_tasks=can_create_task(user),
        mail_when_runs_end=user.mail_when_runs_end,
        teams=dict(user.memberships.order_by("id").values_list("task__slug", "team__name")),
    )


@router.patch("me")
def set_preferences(request: AuthenticatedRequest, preferences: PreferencesIn) -> AccountOut:
    request.user.mail_when_runs_end = preferences.mail_when_runs_end
    request.user.save(update_fields=["mail_when_runs_end"])
    return show_account(request)


@router.get("tokens", response=list[TokenOut])
def list_tokens(request: AuthenticatedRequest) -> QuerySet[ApiToken]:
    return request.user.tokens.order_by("-id")


@router.post("tokens")
def create_token(request: AuthenticatedRequest, body: TokenIn) -> TokenSecretOut:
    """Create an API token. Only this response contains its secret."""
    return TokenSecretOut(token=tokens.create_token(request.user, name=body.name))


@router.delete("tokens/{int:id}", response={204: None})
def revoke_token(request: AuthenticatedRequest, id: int) -> None:
    tokens.revoke_token(request.user, get_object_or_404(request.user.tokens, pk=id).pk)
