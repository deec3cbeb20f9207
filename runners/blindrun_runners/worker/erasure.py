"""The thread that removes from a worker's cache and engine the files that the site has erased."""

import logging
import threading
from itertools import batched

from blindrun_runners.engine import docker_api
from blindrun_runners.errors import RunnerError
from blindrun_runners.transport.protocol import MAX_LISTED_DIGESTS
from blindrun_runners.worker.cache import WorkerCache

logger = logging.getLogger(__name__)

ERASURE_INTERVAL_S = 5


def remove_erased_items(cache: WorkerCache) -> None:
    """Ask the site which cached digests it has erased, and remove their items.

    The worker keeps no state for this, so it also covers the time during which it was offline.
    """
    for digests in batched(cache.list_digests(), MAX_LISTED_DIGESTS, strict=False):
        if erased_digests := cache.api_client.find_erased_digests(list(digests)):
            cache.remove_digests(set(erased_digests))


def poll_erasures(cache: WorkerCache, stop: threading.Event) -> None:
    """Call `remove_erased_items` now and every ERASURE_INTERVAL_S, until `stop` is set."""
    last_message = ""
    while True:
        try:
            remove_erased_items(cache)
            last_message = ""
        except (RunnerError, OSError, ValueError, *docker_api.CLIENT_ERRORS) as error:
            if str(error) != last_message:
                logger.warning("Deleted files may still be in the cache: %s", last_message := str(error))
        if stop.wait(ERASURE_INTERVAL_S):
            return
