"""View decorators for authentication and permissions."""

from collections.abc import Callable
from functools import wraps

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponseBase

from blindrun.access.permissions import is_admin, is_organiser, require_permission
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import get_task_or_404

type View = Callable[..., HttpResponseBase]


def authentication_required(view: View) -> View:
    """Redirect an anonymous user to the sign-in page.

    Unlike `login_required`, a POST returns to the referring page afterwards, because its own URL may reject GET.
    """

    @wraps(view)
    def wrapper(request: HttpRequest, **parameters: object) -> HttpResponseBase:
        if request.user.is_authenticated:
            return view(request, **parameters)
        referrer = request.headers.get("Referer") if request.method == "POST" else None
        return redirect_to_login(referrer or request.get_full_path())

    return wrapper


def organiser_required(view: View) -> View:
    """Pass the task to `view` instead of the URL parameter `slug`. Return 404 unless the user organises that task."""

    @authentication_required
    @wraps(view)
    def wrapper(request: AuthenticatedRequest, slug: str, **parameters: object) -> HttpResponseBase:
        return view(request, get_task_or_404(request, slug, is_organiser), **parameters)

    return wrapper


def admin_required(view: View) -> View:
    """Return 403 unless the user is a site admin."""

    @authentication_required
    @wraps(view)
    def wrapper(request: AuthenticatedRequest, **parameters: object) -> HttpResponseBase:
        require_permission(request.user, is_admin)
        return view(request, **parameters)

    return wrapper
