"""API tokens. Only a token's hash is stored, so it is shown once."""

import secrets
from datetime import timedelta

from django.utils import timezone

from blindrun.core.errors import RuleViolationError
from blindrun.models import ApiToken, User
from blindrun.models.base import hash_token

MAX_TOKENS = 20


def create_token(user: User, *, name: str) -> str:
    if user.tokens.count() >= MAX_TOKENS:
        raise RuleViolationError(f"An account can have at most {MAX_TOKENS} tokens. Revoke one first.")
    token = f"br_{secrets.token_urlsafe(32)}"
    ApiToken.objects.create(user=user, name=name, token_hash=hash_token(token))
    return token


def revoke_token(user: User, token_id: int) -> None:
    user.tokens.filter(pk=token_id).delete()


def revoke_all_tokens(user: User) -> int:
    """Revoke every API token of `user`, and return their number."""
    return user.tokens.all().delete()[0]


def authenticate_user(token: str) -> User | None:
    """Return the active user who owns `token`, or None. Update the token's `last_used_at` at most once an hour."""
    api_token = (
        ApiToken.objects.filter(token_hash=hash_token(token), user__is_active=True).select_related("user").first()
    )
    if api_token is None:
        return None
    now = timezone.now()
    if api_token.last_used_at is None or api_token.last_used_at < now - timedelta(hours=1):
        ApiToken.objects.filter(pk=api_token.pk).update(last_used_at=now)
    return api_token.user
