"""Checking an endpoint that is down, at the site's request."""

import asyncio
import logging
from contextlib import aclosing

from blindrun_runners.endpoint import EndpointAccess
from blindrun_runners.errors import EndpointCheckError, RunnerError
from blindrun_runners.transport.protocol import EndpointCheck, EndpointCheckReport
from blindrun_runners.worker.api_client import WorkerApiClient

logger = logging.getLogger(__name__)


def run_endpoint_check(api_client: WorkerApiClient, check: EndpointCheck) -> None:
    """Run `check` and report its result. If the report is lost, the site requests another check."""
    try:
        api_client.send_endpoint_check(
            EndpointCheckReport(name=check.name, error=asyncio.run(_get_error(check.access)))
        )
    except RunnerError as error:
        logger.warning("The check of the endpoint %s was not reported: %s", check.name, error)


async def _get_error(access: EndpointAccess) -> str:
    from blindrun_runners.relay.upstream import Upstream  # other workers do not import aiohttp

    async with aclosing(Upstream(access)) as upstream:
        try:
            await upstream.require_readiness(retry_timeout_s=0)
        except EndpointCheckError as error:
            return str(error)
    return ""
