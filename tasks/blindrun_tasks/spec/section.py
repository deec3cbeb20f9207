"""The base class and string types of the sections of task.yaml."""

from typing import Annotated, Any, get_origin

from pydantic import BaseModel, ConfigDict, StringConstraints, model_validator

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=50)]
Keyword = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]
ShortText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _fill_empty_keys(cls, data: Any) -> Any:
        """Read a key without a value as an empty list if its field is a list, and otherwise as omitted."""
        if not isinstance(data, dict):
            return data
        empty_keys = {key for key, value in data.items() if value is None and key in cls.model_fields}
        lists: dict[str, list[Any]] = {
            key: [] for key in empty_keys if get_origin(cls.model_fields[key].annotation) is list
        }
        return {key: value for key, value in data.items() if key not in empty_keys} | lists
