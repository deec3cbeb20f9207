"""The model endpoint of `blindrun try`: the user's own server, in place of the site's."""

import os
import sys

from blindrun_runners.endpoint import CacheIsolation, EndpointAccess, describe_invalid_key, describe_invalid_url
from blindrun_tasks.errors import InputError


def get_local_endpoint(name: str, split: str) -> EndpointAccess | None:
    """Return the server in this process's OPENAI_* variables, or None if `name` is empty.

    `name` is the model unless OPENAI_MODEL is set. No hosted service is a default, since it receives `split`.
    """
    if not name:
        return None
    url, api_key = (os.environ.get(variable, "").strip() for variable in ("OPENAI_BASE_URL", "OPENAI_API_KEY"))
    if not url:
        raise InputError(
            f"Only the site's workers can reach its endpoint {name}. To try an image, set OPENAI_BASE_URL to a server "
            "of your own, OPENAI_MODEL to its model, and OPENAI_API_KEY if it needs a key."
        )
    if problem := describe_invalid_url(url):
        raise InputError(f"OPENAI_BASE_URL {problem}.")
    if problem := describe_invalid_key(api_key):
        raise InputError(f"OPENAI_API_KEY {problem}.")
    model = os.environ.get("OPENAI_MODEL") or name
    print(f"note: The endpoint is {model} at {url}, which will see the {split} split's inputs.", file=sys.stderr)
    return EndpointAccess(url=url, model=model, api_key=api_key, cache_isolation=CacheIsolation.NONE)
