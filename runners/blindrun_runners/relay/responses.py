"""The allow-list of response fields.

What else a server reports can depend on earlier runs: cached tokens, timings, slots, request counters and rate limits.
"""

import json
from typing import Any, NamedTuple

from blindrun_runners.relay.errors import UpstreamError

MAX_MESSAGE_CHARACTERS = 500
type Shape = dict[str, Shape | None]  # None keeps a field's whole value

_MESSAGE: Shape = dict.fromkeys(("role", "content", "refusal", "reasoning", "reasoning_content", "tool_calls"))
_RESPONSE: Shape = {
    "object": None,
    "choices": {"message": _MESSAGE, "delta": _MESSAGE} | dict.fromkeys(("index", "text", "logprobs", "finish_reason")),
    "data": dict.fromkeys(("object", "index", "embedding")),
    "usage": {
        **dict.fromkeys(("prompt_tokens", "completion_tokens", "total_tokens")),
        "completion_tokens_details": {"reasoning_tokens": None},
    },
}


class TokenCounts(NamedTuple):
    prompt: int
    completion: int


def parse_response(content: bytes) -> dict[str, Any]:
    """Return the JSON object in `content`, a response or a stream's event. Raise UpstreamError if it is none."""
    try:
        response = json.loads(content.decode(errors="replace"))
    except ValueError:
        response = None
    if not isinstance(response, dict):
        raise UpstreamError("The endpoint's response is not a JSON object.")
    if response.get("error"):
        raise UpstreamError("The endpoint reported an error in its response.")
    return response


def filter_response(response: dict[str, Any]) -> dict[str, Any]:
    return dict(_select_fields(response, _RESPONSE))


def get_token_counts(response: dict[str, Any]) -> TokenCounts | None:
    """Return the token use that `response` reports, or None if it reports none."""
    if not isinstance(usage := response.get("usage"), dict):
        return None
    prompt, completion, total = (usage.get(f"{name}_tokens") or 0 for name in ("prompt", "completion", "total"))
    if not all(isinstance(count, int) and 0 <= count < 2**31 for count in (prompt, completion, total)) or not prompt:
        return None
    # Some servers count reasoning tokens only in the total.
    return TokenCounts(prompt, max(completion, total - prompt))


def get_error_message(content: bytes, api_key: str) -> str:
    """Return the message in the error response `content`, without `api_key`, or "" if it has none."""
    try:
        error = json.loads(content)
    except ValueError:
        return ""
    for key in ("error", "detail", "message"):
        error = error.get(key, error) if isinstance(error, dict) else error
    if not isinstance(error, str):
        return ""
    return (error.replace(api_key, "[key]") if api_key else error)[:MAX_MESSAGE_CHARACTERS]


def _select_fields(value: Any, shape: Shape | None) -> Any:
    if shape is not None and isinstance(value, list):
        return [_select_fields(item, shape) for item in value]
    if shape is not None and isinstance(value, dict):
        return {key: _select_fields(item, shape[key]) for key, item in value.items() if key in shape}
    return value
