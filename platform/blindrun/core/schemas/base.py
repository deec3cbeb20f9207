"""Base classes of the request and response schemas."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, PrivateAttr

from blindrun.core.formatting import sanitise_for_database

# A string that the database can store.
Text = Annotated[str, AfterValidator(sanitise_for_database)]


class RequestSchema(BaseModel):
    """A request body. The site validates it and rejects unknown fields, so a client uses `model_construct`."""

    model_config = ConfigDict(extra="forbid")


class ResponseSchema(BaseModel):
    """A response body. A field that a 0.1.0 site does not send has a default."""

    model_config = ConfigDict(from_attributes=True, json_schema_serialization_defaults_required=True)
    _received_json: dict[str, Any] = PrivateAttr()

    @classmethod
    def parse_json(cls, received_json: Any) -> Self:
        """Validate a decoded response, and ignore the fields that a newer site has added at any depth."""
        response = cls.model_validate(received_json, extra="ignore")
        response._received_json = received_json
        return response

    def get_received_json(self) -> dict[str, Any]:
        """Return the argument of `parse_json`, with its unknown fields. `--json` prints this."""
        return self._received_json
