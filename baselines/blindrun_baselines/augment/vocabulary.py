"""A model's tokenizer and embedding table, with a nearest-neighbour search from embeddings back to tokens."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

from blindrun_baselines.neural.hardware import HostCopy, copy_to_device, get_device, get_precision
from blindrun_baselines.neural.pretrained import (
    LOADING_ARGUMENTS,
    handle_model_loading,
    tokenise_texts,
    validate_tokenizer,
)

NEIGHBOUR_COUNT = 64
BLOCK_SIZE = 256


class EmbeddingVocabulary:
    def __init__(self, tokenizer: Any, table: torch.Tensor) -> None:
        self.tokenizer, self.table = tokenizer, table[: len(tokenizer)].detach().float()
        self._unit_vectors = functional.normalize(self.table).to(get_precision())
        self._device_unit_vectors = self._unit_vectors.to(get_device())  # for searches of the whole vocabulary
        self._neighbours = torch.zeros(len(self.table), min(NEIGHBOUR_COUNT, len(self.table)), dtype=torch.int32)
        # each token's product with its farthest cached neighbour, or NaN
        self._score_bounds = torch.full((len(self.table),), torch.nan)

    def tokenise(self, texts: Sequence[str], max_tokens: int) -> list[torch.Tensor]:
        return tokenise_texts(self.tokenizer, texts, max_tokens, add_special_tokens=False)

    def align_pair(self, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        """Stack the token ids `first` and `second`, and pad the shorter with the end token.

        The padding token is not used, because its embedding may be all zeros.
        """
        end = self.tokenizer.sep_token_id if self.tokenizer.eos_token_id is None else self.tokenizer.eos_token_id
        length = max(len(first), len(second))
        return torch.stack([functional.pad(ids, (0, length - len(ids)), value=end) for ids in (first, second)])

    def find_neighbours(self, ids: torch.Tensor) -> None:
        """Compute and cache the nearest neighbours of the tokens `ids`. One call for many tokens is faster."""
        searches = []
        for block in ids[self._score_bounds[ids].isnan()].unique().split(BLOCK_SIZE):
            if len(block):
                top = self._compute_products(self.table[block]).topk(self._neighbours.shape[1])
                searches.append((block, HostCopy(top.indices.int()), HostCopy(top.values[:, -1].float())))
        for block, neighbours, score_bounds in searches:
            self._neighbours[block] = neighbours.wait_for_result()
            self._score_bounds[block] = score_bounds.wait_for_result()

    def find_nearest_tokens(self, pairs: Sequence[torch.Tensor], weights: Sequence[float]) -> list[torch.Tensor]:
        """Return the tokens nearest by cosine to the interpolation of each of the aligned `pairs`.

        `weights` has the weight of each pair's first text. All searches on the device are queued before one is read.
        """
        for pair in pairs:
            self.find_neighbours(pair)
        searches = list(map(self._start_search, pairs, weights, strict=True))
        for nearest, needs_full_search, full_search in searches:
            if full_search is not None:
                nearest[needs_full_search] = full_search.wait_for_result()
        return [nearest for nearest, _, _ in searches]

    def decode(self, ids: torch.Tensor) -> str:
        return self.tokenizer.decode(ids.tolist(), skip_special_tokens=True)

    def _start_search(self, pair: torch.Tensor, weight: float) -> tuple[torch.Tensor, torch.Tensor, HostCopy | None]:
        """Return the best cached neighbours, the mask of the positions that need a full search, and its pending result.

        A token that is a neighbour of neither original cannot score above the interpolation of their bounds, so the
        whole vocabulary is searched only where no neighbour reaches that score.
        """
        weights = torch.tensor([weight, 1 - weight], dtype=torch.float32)
        interpolated = torch.einsum("t,tpd->pd", weights, self.table[pair])
        candidates = torch.cat(list(self._neighbours[pair]), dim=1).long()
        best = torch.einsum("pcd,pd->pc", self._unit_vectors[candidates].float(), interpolated).max(1)
        nearest = candidates.gather(1, best.indices[:, None])[:, 0]
        needs_full_search, full_search = best.values < weights @ self._score_bounds[pair], None
        if needs_full_search.any():
            full_search = HostCopy(self._compute_products(interpolated[needs_full_search]).argmax(1))
        return nearest, needs_full_search, full_search

    def _compute_products(self, vectors: torch.Tensor) -> torch.Tensor:
        return copy_to_device(vectors).to(self._unit_vectors.dtype) @ self._device_unit_vectors.T


@lru_cache(maxsize=1)
def load_vocabulary(model: str) -> EmbeddingVocabulary:
    with handle_model_loading(model):
        return EmbeddingVocabulary(
            validate_tokenizer(AutoTokenizer.from_pretrained(model)),
            AutoModel.from_pretrained(model, **LOADING_ARGUMENTS).get_input_embeddings().weight,
        )
