"""Deterministic random values that cannot be reproduced without the data that seeds them."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import batched
from json.encoder import encode_basestring_ascii as encode

import numpy as np

from blindrun_tasks.sources.base.draft import Item

_CHUNK_ITEM_COUNT = 256


@dataclass(frozen=True)
class SeededRandom:
    """A keyed hash that generates tokens and permutations. Each `purpose` gives an independent sequence."""

    secret: bytes

    @classmethod
    def from_items(cls, items: Iterable[Item], seed: int = 0) -> SeededRandom:
        """Return a generator seeded by `seed` and by the text, label, id, group and order of all `items`."""
        digest = hashlib.sha256(f"{seed}\n".encode())
        for chunk in batched(items, _CHUNK_ITEM_COUNT, strict=False):
            arrays = [
                f"[{encode(item.text)}, {encode(item.label)}, {encode(item.id)}, {encode(item.group)}]"
                for item in chunk
            ]
            digest.update("".join(arrays).encode())
        return cls(digest.digest())

    def generate_token(self, purpose: str) -> str:
        """Return 64 hexadecimal digits determined by the secret and `purpose`."""
        return self._start_hash(purpose).hexdigest()

    def generate_digests(self, purpose: str, count: int) -> list[bytes]:
        """Return `count` values of 32 bytes, determined by the secret and `purpose`."""
        copy_hash, digests = self._start_hash(purpose).copy, []
        for index in range(count):
            state = copy_hash()
            state.update(b"%d" % index)
            digests.append(state.digest())
        return digests

    def generate_order(self, purpose: str, count: int) -> np.ndarray:
        """Return a permutation of the indices below `count`, determined by the secret and `purpose`."""
        prefixes = np.frombuffer(b"".join(self.generate_digests(purpose, count)), ">u8")[::4]
        return prefixes.astype(np.uint64).argsort(kind="stable")

    def permute[T](self, purpose: str, values: Sequence[T]) -> list[T]:
        """Return a copy of `values` in an order determined by the secret and `purpose`."""
        return [values[index] for index in self.generate_order(purpose, len(values)).tolist()]

    def _start_hash(self, purpose: str) -> hashlib.blake2b:
        return hashlib.blake2b(f"{purpose}\n".encode(), key=self.secret, digest_size=32)
