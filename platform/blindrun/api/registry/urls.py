"""The registry's URL patterns, and its token endpoint."""

from django.conf import settings
from django.http import Http404, HttpRequest, JsonResponse
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_GET

from blindrun.api.registry.access import authenticate_login, grant_scopes
from blindrun.api.registry.gateway import forward_request
from blindrun.registry.signing import TOKEN_LIFETIME_S, sign_user_token


@csrf_exempt  # containerd tries POST first, and falls back to GET after a 405 but not after a 403
@require_GET
@never_cache
def issue_token(request: HttpRequest) -> JsonResponse:
    if not settings.REGISTRY_URL:
        raise Http404
    user = authenticate_login(request.headers.get("Authorization", ""))
    if user is None:
        hint = (
            "Run `docker login` with your account's e-mail address, and as the password a token from "
            f"{settings.SITE_URL}/account/tokens/"
        )
        return JsonResponse({"errors": [{"code": "UNAUTHORIZED", "message": hint}]}, status=401)
    token = sign_user_token(user.pk, grant_scopes(user, " ".join(request.GET.getlist("scope")).split()))
    return JsonResponse({"token": token, "access_token": token, "expires_in": TOKEN_LIFETIME_S})


urlpatterns = [
    path("registry/token", issue_token, name="registry_token"),
    path("v2/", forward_request),
    path("v2/<path:path>", forward_request, name="registry_gateway"),
]
