"""Offset pagination of the lists that can grow without limit."""

from collections.abc import Sequence
from typing import Annotated, Any

from django.db.models import QuerySet
from ninja import Query

MAX_ELEMENTS = 1000

Offset = Annotated[int, Query(ge=0, lt=2**31)]


def select_page(elements: Sequence[Any] | QuerySet[Any], offset: int, *, size: int = MAX_ELEMENTS) -> list[Any]:
    """Return at most `size` of `elements`, starting at `offset`."""
    return list(elements[offset : offset + size])
