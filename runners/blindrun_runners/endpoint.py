"""A model endpoint as one run may use it, and that run's use of it."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from urllib.parse import urlsplit

DEFAULT_TOKEN_BUDGET = 5_000_000
DEFAULT_MAX_TOKENS = 1024
DEFAULT_CONCURRENT_CALLS = 8
MAX_CONCURRENT_CALLS = 32
# The relay's address in the run's network namespace. The port is neither ephemeral nor a model server's default.
RELAY_HOST, RELAY_PORT = "127.0.0.1", 28417
MAX_KEY_CHARACTERS = 4096
DUMMY_API_KEY = "blindrun-dummy-key"


class CacheIsolation(StrEnum):
    """How the relay keeps a run from hitting the prompts that another run left in the server's prefix cache."""

    PREFIX = "prefix"  # each prompt starts with a random string
    CACHE_SALT = "cache_salt"  # vLLM's request field
    CACHE_PROMPT = "cache_prompt"  # llama.cpp's request field, set to false
    NONE = "none"  # the server caches nothing


@dataclass(frozen=True, kw_only=True)
class EndpointAccess:
    """An OpenAI-compatible server, and the limits of one run on it. `url` is its base URL, which often ends in /v1."""

    url: str
    model: str
    api_key: str = field(default="", repr=False)
    cache_isolation: CacheIsolation = CacheIsolation.PREFIX
    token_budget: int = DEFAULT_TOKEN_BUDGET
    default_max_tokens: int = DEFAULT_MAX_TOKENS  # for a call that sets no limit
    max_concurrent_calls: int = DEFAULT_CONCURRENT_CALLS

    def get_run_variables(self) -> dict[str, str]:
        """Return the run's environment variables. They hold neither `url` nor `api_key`."""
        return {
            # LangChain and LiteLLM read the second name.
            **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"http://{RELAY_HOST}:{RELAY_PORT}/v1"),
            "OPENAI_API_KEY": DUMMY_API_KEY,
            "OPENAI_MODEL": self.model,
            # An image that was built behind a proxy may still name it.
            **dict.fromkeys(("NO_PROXY", "no_proxy"), f"{RELAY_HOST},localhost"),
        }


@dataclass
class EndpointUsage:
    """The tokens that a run was charged, and the message of the last call that failed."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    last_error: str = ""

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens


def describe_invalid_url(url: str) -> str:
    """Return what is wrong with the base URL `url`, as a predicate of a sentence, or "". It never quotes `url`."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not re.fullmatch(r"[!-~]+", url):
        return "must be an ASCII address that starts with http:// or https://, such as https://models.example.org/v1"
    if "@" in parts.netloc or "?" in url or "#" in url:
        return "must have no user name, password, query or fragment: give the API key separately"
    if parts.path.rstrip("/").endswith(("/completions", "/embeddings")):
        return "must be the base URL, which ends before /chat/completions or /embeddings"
    return ""


def describe_invalid_key(api_key: str) -> str:
    """Return why `api_key` cannot be sent in an HTTP header, as a predicate of a sentence, or ""."""
    if len(api_key) > MAX_KEY_CHARACTERS or not re.fullmatch(r"[!-~]*", api_key):
        return f"must have at most {MAX_KEY_CHARACTERS:,} printable ASCII characters, without spaces"
    return ""
