"""The allow-list of calls: their paths, and the fields of their bodies at every depth.

A body is parsed and written anew, so the server never receives a field that is not declared here. None of them names a
URL, a server-side tool, a stored conversation, a cache or a slot.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, ValidationError, model_validator

from blindrun_runners.relay.errors import CallError

CHAT, COMPLETIONS, EMBEDDINGS = "chat/completions", "completions", "embeddings"
MAX_CHOICES = 16
MAX_INPUTS = 2048
MAX_MESSAGES = 2048
MAX_TOOLS = 127


def _check_schema(value: Any) -> Any:
    """Return the JSON Schema `value` without its base URIs. Raise ValueError if it refers to another document."""
    if isinstance(value, list):
        return [_check_schema(item) for item in value]
    if not isinstance(value, dict):
        return value
    for keyword in ("$ref", "$dynamicRef", "$recursiveRef"):
        if isinstance(reference := value.get(keyword), str) and not reference.startswith("#"):
            raise ValueError(f"`{keyword}` must start with #, because the server must not fetch a URL")
    return {
        key: _check_schema(item)
        for key, item in value.items()
        if not (key in ("$id", "$schema") and isinstance(item, str))
    }


Schema = Annotated[dict[str, Any], AfterValidator(_check_schema)]
Identifier = Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")]
Keyword = Annotated[str, Field(pattern=r"^[a-z]{1,16}$")]
TokenLimit = Annotated[int, Field(ge=1, lt=2**31)]
Dropped = Annotated[Any, Field(exclude=True)]  # clients send it, and the server does not get it
TokenIds = Annotated[list[int], Field(min_length=1, fail_fast=True)]
Inputs = (
    str
    | Annotated[list[str], Field(min_length=1, max_length=MAX_INPUTS, fail_fast=True)]
    | TokenIds
    | Annotated[list[TokenIds], Field(min_length=1, max_length=MAX_INPUTS, fail_fast=True)]
)


class _Object(BaseModel, extra="forbid", strict=True, allow_inf_nan=False):
    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        """Treat null as absent: a client that sends a response's message back includes every field that it knows."""
        if not isinstance(data, dict):
            return data
        fields = {key: value for key, value in data.items() if value is not None}
        # One unknown field is enough to reject it, and reporting each of a million would take seconds.
        return fields if len(fields) <= 64 else dict(list(fields.items())[:64])


class _TextPart(_Object):
    type: Literal["text"]
    text: str


class _FunctionCall(_Object):
    name: str
    arguments: str
    parsed_arguments: Dropped = None


class _ToolCall(_Object):
    id: str
    type: Literal["function"]
    function: _FunctionCall
    index: Dropped = None


class _Message(_Object):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[list[_TextPart], Field(fail_fast=True)] | str | None = None
    name: Identifier | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: Annotated[list[_ToolCall], Field(fail_fast=True)] | None = None
    tool_call_id: str | None = None
    annotations: Dropped = None
    parsed: Dropped = None


class _Function(_Object):
    name: Identifier
    description: str | None = None
    parameters: Schema | None = None
    strict: bool | None = None


class _Tool(_Object):
    """A function that the run itself executes."""

    type: Literal["function"]
    function: _Function


class _NamedSchema(_Object):
    name: Identifier
    description: str | None = None
    schema_: Schema = Field(alias="schema")
    strict: bool | None = None


class _ResponseFormat(_Object):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _NamedSchema | None = None


class _StreamOptions(_Object):
    include_usage: bool | None = None
    include_obfuscation: Dropped = None


class _TemplateOptions(_Object):
    enable_thinking: bool | None = None


class _Body(_Object):
    model: Dropped = None  # an endpoint has one model
    user: Dropped = None


class _GenerationBody(_Body):
    max_tokens: TokenLimit | None = None
    n: Annotated[int, Field(ge=1, le=MAX_CHOICES)] | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    stop: Annotated[list[str], Field(max_length=64, fail_fast=True)] | str | None = None
    seed: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    repetition_penalty: float | None = None
    logit_bias: Annotated[dict[str, int | float], Field(max_length=1024)] | None = None


class _ChatBody(_GenerationBody):
    messages: Annotated[list[_Message], Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)]
    max_completion_tokens: TokenLimit | None = None
    logprobs: bool | None = None
    top_logprobs: Annotated[int, Field(ge=0, le=20)] | None = None
    response_format: _ResponseFormat | None = None
    tools: Annotated[list[_Tool], Field(max_length=MAX_TOOLS, fail_fast=True)] | None = None
    tool_choice: _Tool | Literal["none", "auto", "required"] | None = None
    parallel_tool_calls: bool | None = None
    reasoning_effort: Keyword | None = None
    verbosity: Keyword | None = None
    chat_template_kwargs: _TemplateOptions | None = None
    store: Annotated[Literal[False] | None, Field(exclude=True)] = None


class _CompletionBody(_GenerationBody):
    prompt: Inputs
    echo: bool | None = None
    logprobs: Annotated[int, Field(ge=0, le=20)] | None = None


class _EmbeddingBody(_Body):
    input: Inputs
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: Annotated[int, Field(ge=1)] | None = None


BODY_TYPES: dict[str, type[_Body]] = {CHAT: _ChatBody, COMPLETIONS: _CompletionBody, EMBEDDINGS: _EmbeddingBody}


@dataclass(frozen=True)
class Call:
    """A valid call. `body` has no token limit, because the budget decides it; `max_tokens` is the one requested."""

    path: str
    body: dict[str, Any]
    max_tokens: int | None = None
    includes_usage: bool = True  # whether the run expects `usage` in the response

    @property
    def is_stream(self) -> bool:
        return bool(self.body.get("stream"))

    @property
    def choice_count(self) -> int:
        """The number of texts that the server generates."""
        if self.path == EMBEDDINGS:
            return 0
        prompt = self.body.get("prompt")
        prompt_count = len(prompt) if isinstance(prompt, list) and not isinstance(prompt[0], int) else 1
        return prompt_count * int(self.body.get("n", 1))


def parse_call(path: str, content: bytes) -> Call:
    """Return the call with the JSON body `content` to `path`, a key of BODY_TYPES. Raise CallError if it is invalid."""
    try:
        body = BODY_TYPES[path].model_validate_json(content).model_dump(exclude_none=True, by_alias=True)
    except ValidationError as error:
        raise CallError(400, "invalid_field", _describe_error(error)) from None
    limits = [body.pop(name) for name in ("max_tokens", "max_completion_tokens") if name in body]
    includes_usage = body.pop("stream_options", {}).get("include_usage", False) or not body.get("stream")
    if body.get("stream"):
        body["stream_options"] = {"include_usage": True}
    return Call(path, body, min(limits, default=None), includes_usage)


def _describe_error(error: ValidationError) -> str:
    # A union reports an error for each member, and adds the member's type to the location.
    detail = max(
        error.errors(include_input=False), key=lambda detail: (len(detail["loc"]), detail["loc"][-1:] == ("type",))
    )
    location = ".".join(str(part)[:40] for part in detail["loc"] if "[" not in str(part)) or "body"
    if detail["type"] == "extra_forbidden":
        return f"The field `{location}` is not allowed: a run can make only stateless calls on text."
    return f"Invalid value for `{location}`: {detail['msg'].removeprefix('Value error, ')}."
