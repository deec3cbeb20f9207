"""Schemas of model endpoints. No response has an endpoint's key."""

from pydantic import Field

from blindrun.core.schemas.base import RequestSchema, ResponseSchema, Text


class EndpointIn(RequestSchema):
    """An omitted field keeps its value, or gets its default. A new endpoint needs `url` and `model`."""

    url: Text | None = Field(None, description="The base URL, such as `https://models.example.org/v1`.")
    model: Text | None = Field(None, description="The model's name on that server.")
    api_key: Text | None = Field(None, repr=False, description="Empty for none. A new `url` needs it again.")
    description: Text | None = Field(None, description="For organisers and teams: who operates it, and its limits.")
    cache_isolation: Text | None = Field(None, description="`prefix`, `cache_salt`, `cache_prompt` or `none`.")
    token_budget: int | None = Field(None, description="The tokens of a hidden run or a training stage.")
    smoke_token_budget: int | None = None
    default_max_tokens: int | None = Field(None, description="The output limit of a call that sets none.")
    max_concurrent_calls: int | None = Field(None, description="In one run.")
    max_concurrent_runs: int | None = None


class EndpointSummaryOut(ResponseSchema):
    """An endpoint as a team sees it."""

    name: str
    model: str
    description: str
    cache_isolation: str
    token_budget: int
    smoke_token_budget: int
    default_max_tokens: int
    max_concurrent_calls: int


class EndpointOut(EndpointSummaryOut):
    """An endpoint as an admin sees it."""

    url: str
    has_key: bool
    max_concurrent_runs: int
    outage: str = Field(description="While it is down, the error of its last check. Otherwise empty.")


class EndpointOfferOut(EndpointSummaryOut):
    """An endpoint as an organiser sees it."""

    host: str = Field(description="Its operator sees the hidden inputs of a task that offers it.")
    offered: bool = False


class EndpointOffersOut(ResponseSchema):
    endpoints: list[EndpointOfferOut]


class EndpointOffersIn(RequestSchema):
    names: list[Text] = Field(max_length=100, description="All the endpoints that the task is to offer.")
    accepts_disclosure: bool = Field(False, description="You accept that their operators see the hidden inputs.")
