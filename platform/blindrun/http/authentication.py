"""The user of a request, for the pages, the API and the middleware."""

from django.http import HttpRequest

from blindrun.models import User
from blindrun.services.tokens import authenticate_user


class AuthenticatedRequest(HttpRequest):
    """The type of a request that has passed `login_required` or the API's authentication."""

    user: User


def get_token_owner(request: HttpRequest) -> User | None:
    """Return the owner of the bearer token in `request`, or None if it has no valid token.

    The result is cached on the request, because the middleware needs it before the API does.
    """
    if "token_owner" not in vars(request):
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        vars(request)["token_owner"] = authenticate_user(token.strip()) if scheme.lower() == "bearer" else None
    return vars(request)["token_owner"]
