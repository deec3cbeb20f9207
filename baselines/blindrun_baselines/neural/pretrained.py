"""Loading a pretrained model by hub name or directory, tokenisation, and cache keys for results of a model."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers.utils import logging

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.neural.hardware import get_precision
from blindrun_baselines.reuse import compute_fingerprint

# By default transformers replaces some layers with kernels that it downloads from the hub, and a run has no network.
LOADING_ARGUMENTS: dict[str, Any] = {"use_kernels": False}


@contextmanager
def handle_model_loading(name: str) -> Iterator[None]:
    """Convert errors in loading the model `name` to BaselineError, and silence the warnings about unused or missing
    heads.
    """
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise BaselineError(
            f"Cannot load the model {name!r}. Expected a hub name or a directory; in a run, mount it with --model. "
            f"({cause})"
        ) from None
    finally:
        logging.set_verbosity(verbosity)


def validate_tokenizer(tokenizer: Any) -> Any:
    """Return `tokenizer`, or raise ValueError if it has no vocabulary.

    For a directory without tokenizer files, transformers creates a tokenizer that maps every word to the unknown token.
    """
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise ValueError("It has no tokenizer files: save the tokenizer into the same directory.")
    return tokenizer


def compute_cache_key(model: str, *settings: object) -> str:
    """Return the cache key of a result computed from `model` and `settings`. It changes with a local model's files."""
    files = [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(Path(model).rglob("*.*"))]
    release = ""
    with suppress(PackageNotFoundError):  # the baseline images contain the source files without package metadata
        release = version("blindrun")
    return compute_fingerprint(release, get_precision(), model, files, settings)


def tokenise_texts(
    tokenizer: Any, texts: Sequence[str], max_tokens: int, *, add_special_tokens: bool = True
) -> list[torch.Tensor]:
    """Return the token ids of each of `texts`, truncated to `max_tokens`.

    With `add_special_tokens`, every text has at least one token.
    """
    # JSON can contain an unpaired surrogate, which tokenizers reject.
    valid_texts = [text.encode(errors="replace").decode() for text in texts]
    rows = tokenizer(valid_texts, truncation=True, max_length=max_tokens, add_special_tokens=add_special_tokens)[
        "input_ids"
    ]
    return [
        torch.tensor(row if row or not add_special_tokens else [tokenizer.eos_token_id or 0], dtype=torch.long)
        for row in rows
    ]


def get_max_input_length(body: Any) -> int:
    """Return the maximum token count of the transformers base model `body`.

    The positions of RoBERTa, MPNet and their relatives start after the padding index. XLNet has no limit.
    """
    position_count = getattr(body.config, "max_position_embeddings", 512)
    position_embeddings = getattr(getattr(body, "embeddings", None), "position_embeddings", None)
    padding_index = getattr(position_embeddings, "padding_idx", None)
    if position_count < 0:
        return sys.maxsize
    return position_count if padding_index is None else position_count - padding_index - 1
