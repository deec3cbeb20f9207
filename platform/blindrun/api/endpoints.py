"""API operations with which an admin registers model endpoints, and organisers offer them."""

from django.views.decorators.debug import sensitive_variables
from ninja import Router

from blindrun.access.permissions import is_admin, is_organiser, require_permission
from blindrun.api.access import SIGNED_IN
from blindrun.core.formatting import sanitise_for_database
from blindrun.core.schemas.endpoints import (
    EndpointIn,
    EndpointOfferOut,
    EndpointOffersIn,
    EndpointOffersOut,
    EndpointOut,
)
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import get_task_or_404
from blindrun.models import Endpoint
from blindrun.services.endpoints import administration

router = Router(auth=SIGNED_IN, tags=["endpoints"])


@router.get("endpoints")
def list_endpoints(request: AuthenticatedRequest) -> list[EndpointOut]:
    """For admins: list the site's model endpoints."""
    require_permission(request.user, is_admin)
    return [EndpointOut.model_validate(endpoint) for endpoint in Endpoint.objects.all()]


@router.put("endpoints/{name}")
@sensitive_variables()
def save_endpoint(request: AuthenticatedRequest, name: str, body: EndpointIn) -> EndpointOut:
    """For admins: register or change an endpoint. If its host changes, organisers must offer it again."""
    fields = body.model_dump(exclude_none=True)
    return EndpointOut.model_validate(administration.save_endpoint(request.user, sanitise_for_database(name), **fields))


@router.delete("endpoints/{name}", response={204: None})
def delete_endpoint(request: AuthenticatedRequest, name: str) -> None:
    """For admins: delete an endpoint and its key."""
    administration.delete_endpoint(request.user, name)


@router.get("tasks/{slug:slug}/endpoints")
def list_offers(request: AuthenticatedRequest, slug: str) -> EndpointOffersOut:
    """For organisers: list the site's endpoints, and whether the task offers each."""
    offered_names = set(get_task_or_404(request, slug, is_organiser).endpoints.values_list("name", flat=True))
    offers = (EndpointOfferOut.model_validate(endpoint) for endpoint in Endpoint.objects.all())
    return EndpointOffersOut(
        endpoints=[offer.model_copy(update={"offered": offer.name in offered_names}) for offer in offers]
    )


@router.put("tasks/{slug:slug}/endpoints")
def offer_endpoints(request: AuthenticatedRequest, slug: str, body: EndpointOffersIn) -> EndpointOffersOut:
    """For organisers: set the endpoints that the task offers."""
    task = get_task_or_404(request, slug, is_organiser)
    administration.offer_endpoints(request.user, task, body.names, accepts_disclosure=body.accepts_disclosure)
    return list_offers(request, slug)
