"""Separating the runs' entries in a server's caches.

A cache hit is faster than a miss, so a hidden run could store one bit in each prompt that it sends or omits, and a
smoke run could time them. Each attempt therefore has a random salt, which becomes a part of every cache key.
"""

from typing import Any

from blindrun_runners.endpoint import CacheIsolation
from blindrun_runners.relay.calls import CHAT, EMBEDDINGS, Call
from blindrun_runners.relay.errors import CallError

SYSTEM_ROLES = ("system", "developer")


def isolate_call(call: Call, isolation: CacheIsolation, salt: str) -> None:
    """Change `call.body` so that it shares no cache entry with a call that has another `salt`.

    Raise CallError if `isolation` cannot do that for this call.
    """
    if isolation is CacheIsolation.NONE:
        return
    # A prefix would change the vectors, and llama.cpp ignores `cache_prompt` in this call.
    if call.path == EMBEDDINGS and isolation is not CacheIsolation.CACHE_SALT:
        raise CallError(
            400,
            "unsupported_call",
            f"Embeddings need an endpoint whose cache isolation is cache_salt or none; this one's is {isolation}.",
        )
    body, prefix = call.body, f"[{salt}]\n"
    _prefix_schemas(body, prefix)
    if isolation is CacheIsolation.CACHE_SALT:
        body["cache_salt"] = salt
    elif isolation is CacheIsolation.CACHE_PROMPT:
        body["cache_prompt"] = False
    elif call.path == CHAT:
        _prefix_messages(body["messages"], prefix)
        if body.get("tools"):  # some chat templates put the tools before the messages
            function = {"name": f"unused_{salt}", "description": "Never call this function."}
            parameters = {"type": "object", "properties": {}}
            body["tools"].insert(0, {"type": "function", "function": function | {"parameters": parameters}})
    elif isinstance(prompt := body["prompt"], str):
        body["prompt"] = prefix + prompt
    elif isinstance(prompt[0], str):
        body["prompt"] = [prefix + text for text in prompt]
    else:
        raise CallError(400, "unsupported_call", "On this endpoint `prompt` must be text; got token IDs.")


def _prefix_schemas(body: dict[str, Any], prefix: str) -> None:
    """Start the description of each JSON Schema in `body` with `prefix`. Servers cache compiled schemas separately."""
    owners = [
        (body.get("response_format", {}).get("json_schema", {}), "schema"),
        *((tool["function"], "parameters") for tool in body.get("tools", ())),
    ]
    for owner, key in owners:
        if key in owner:
            owner[key] = {"description": f"{prefix}{owner[key].pop('description', '')}", **owner[key]}


def _prefix_messages(messages: list[dict[str, Any]], prefix: str) -> None:
    """Put `prefix` in each of `messages` that a chat template may render first: system messages and the first turn."""
    first_index = next((index for index, message in enumerate(messages) if message["role"] not in SYSTEM_ROLES), None)
    # Templates remove parts of an assistant's message, such as everything before </think>.
    if first_index is not None and messages[first_index]["role"] != "user":
        messages.insert(first_index, {"role": "user"})
    for index, message in enumerate(messages):
        if index == first_index or message["role"] in SYSTEM_ROLES:
            content = message.get("content", "")
            text = content if isinstance(content, str) else "\n".join(part["text"] for part in content)
            # Without the other fields, since a template may render `name` before the content.
            messages[index] = {"role": message["role"], "content": prefix + text}
