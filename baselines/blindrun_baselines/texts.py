"""The inputs of a system: a text with its metadata, and an edge between users. Plain strings are accepted too."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Self


class Text(str):
    """A string with a bundle's public fields. It never holds a label."""

    id: str = ""
    lang: str = ""
    domain: str = ""
    group: str = ""
    shot: bool = False  # from shots.jsonl
    posts: tuple[str, ...] = ()  # an author's posts, which the string concatenates
    context: Mapping[str, str] = MappingProxyType({})  # the line's further fields

    def __new__(cls, text: str, **fields: Any) -> Self:
        instance = super().__new__(cls, text)
        vars(instance).update(vars(text) if isinstance(text, Text) else {}, **fields)
        return instance


class Edge(NamedTuple):
    source: str
    target: str
    count: int = 1  # type: ignore[assignment]


def convert_to_texts(texts: Sequence[str]) -> list[Text]:
    """Return `texts` as `Text` instances. A plain string gets the default metadata."""
    return [text if isinstance(text, Text) else Text(text) for text in texts]


def get_posts(text: str) -> Sequence[str]:
    """Return the posts of an author's `text`. Any other text is a single post."""
    return getattr(text, "posts", ()) or (text,)
