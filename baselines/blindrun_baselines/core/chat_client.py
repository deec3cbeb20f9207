"""A client for chat completions that needs only the standard library, so that the small image can use it."""

import json
import os
import time
import urllib.error
import urllib.request
from http.client import HTTPException
from typing import Any

from blindrun_baselines.core.errors import BaselineError

TIMEOUT_S = 600
RETRY_DELAYS_S = (1, 4, 16)


class RejectedCallError(BaselineError):
    """The endpoint rejected the call's body."""


class ChatClient:
    """Calls the endpoint that OPENAI_BASE_URL, OPENAI_API_KEY and OPENAI_MODEL name."""

    def __init__(self) -> None:
        if missing := [name for name in ("OPENAI_BASE_URL", "OPENAI_MODEL") if not os.environ.get(name)]:
            raise BaselineError(
                f"This system needs a model endpoint, and {missing[0]} is not set. On a site, submit it with "
                "--endpoint NAME; elsewhere, set OPENAI_BASE_URL, OPENAI_MODEL and OPENAI_API_KEY."
            )
        self._url = f"{os.environ['OPENAI_BASE_URL'].rstrip('/')}/chat/completions"
        if not self._url.startswith(("http://", "https://")):
            raise BaselineError("OPENAI_BASE_URL must start with http:// or https://.")

    def complete_chat(self, **fields: Any) -> dict[str, Any]:
        """Return the first choice for the request `fields`. Retry after a connection error, an overload or a 5xx."""
        # A lone surrogate is not valid in JSON.
        body = json.dumps({"model": os.environ["OPENAI_MODEL"], **fields}, ensure_ascii=False).encode(errors="replace")
        request = urllib.request.Request(self._url, body, {"Content-Type": "application/json"})
        if api_key := os.environ.get("OPENAI_API_KEY"):
            request.add_unredirected_header("Authorization", f"Bearer {api_key}")
        for delay_s in (0, *RETRY_DELAYS_S):
            time.sleep(delay_s)
            try:
                with urllib.request.urlopen(request, timeout=TIMEOUT_S) as response:
                    return dict(json.load(response)["choices"][0])
            except urllib.error.HTTPError as error:
                with error:
                    message = f"The endpoint returned status {error.code}: {error.read(500).decode(errors='replace')}"
                if error.code in (400, 422):
                    raise RejectedCallError(message) from None
                if (error.code < 500 and error.code != 429) or error.headers["X-Should-Retry"] == "false":
                    break
            except (OSError, HTTPException) as error:
                message = f"The endpoint cannot be reached: {error}"
            except ValueError, LookupError, TypeError:
                raise BaselineError(
                    "The endpoint's response is not a chat completion. Check OPENAI_BASE_URL."
                ) from None
        raise BaselineError(message)
