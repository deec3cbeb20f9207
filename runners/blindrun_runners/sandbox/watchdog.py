"""The watchdog, which removes a sandbox's containers if its process dies without cleaning up."""

import sys
import time
from contextlib import suppress

from blindrun_runners.engine.docker_api import connect
from blindrun_runners.errors import EngineError
from blindrun_runners.sandbox.resource_tracker import remove_resources


def clean_up(host: str, owner: str, prefix: str) -> None:
    # The second pass removes what the engine was still creating during the first.
    for delay_s in (0, 2):
        time.sleep(delay_s)
        with suppress(EngineError):
            remove_resources(connect(host), owner, lambda name: name.startswith(prefix))


if __name__ == "__main__":
    clean_up(*sys.argv[1:])
