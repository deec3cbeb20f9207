"""Hugging Face models, pinned to a commit and stored in the hub's cache layout, so that they load offline by name."""

import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from blindrun_runners.errors import EngineError, RunnerError

MODEL_NAME_PATTERN = r"[A-Za-z0-9][\w.-]{0,95}(/[A-Za-z0-9][\w.-]{0,95})?"
COMMIT_PATTERN = r"[0-9a-f]{40}"
OTHER_FRAMEWORKS = [
    "*.h5",
    "*.msgpack",
    "*.ot",
    "*.tflite",
    "*.onnx",
    "*.onnx_data",
    "onnx/*",
    "openvino/*",
    "coreml/*",
]
# These owners' models once had names without an owner. The hub still redirects those names, but its cache does not.
OWNERS_OF_SHORT_NAMES = {
    "albert",
    "almanach",
    "distilbert",
    "FacebookAI",
    "google-bert",
    "google-t5",
    "openai-community",
    "xlnet",
}
TIMEOUT_S = 20


def pin_model(reference: str) -> tuple[str, str]:
    """Resolve `reference` (`name` or `name@revision`) to the model name and a commit hash.

    A full commit hash needs no request to the hub.
    """
    name, _, revision = reference.strip().removeprefix("https://huggingface.co/").partition("@")
    if not re.fullmatch(MODEL_NAME_PATTERN, name, re.ASCII) or "--" in name or ".." in name:
        raise RunnerError(
            f"{name[:200]!r} is not a valid model name. Expected a name such as google-bert/bert-base-uncased."
        )
    if re.fullmatch(COMMIT_PATTERN, revision):
        return name, revision
    from huggingface_hub import HfApi

    with _translate_hub_errors(name, "Check its name, or pin it yourself as NAME@COMMIT."):
        return name, str(HfApi().model_info(name, revision=revision or None, timeout=TIMEOUT_S).sha)


def fetch_model(name: str, commit: str, directory: Path, *, on_size: Callable[[int], None] = lambda _: None) -> None:
    """Download the model `name` at `commit` into `directory`, in the layout of one model in the hub's cache.

    `on_size` receives each file's size in bytes before its download, and can raise to abort.
    """
    from huggingface_hub import HfApi, hf_hub_download
    from huggingface_hub.utils import filter_repo_objects

    snapshot, hint = directory / "snapshots" / commit, "A gated model needs HF_TOKEN on this machine."
    # `snapshot_download` is not used: it lists the files without a timeout and cannot be interrupted.
    with _translate_hub_errors(name, hint):
        siblings = HfApi().model_info(name, revision=commit, files_metadata=True, timeout=TIMEOUT_S).siblings or []
    sizes = {sibling.rfilename: sibling.size or 0 for sibling in siblings}
    for file in filter_repo_objects(sizes, ignore_patterns=_get_ignore_patterns(list(sizes))):
        on_size(sizes[file])
        with _translate_hub_errors(name, hint):
            hf_hub_download(name, file, revision=commit, local_dir=snapshot)
    shutil.rmtree(snapshot / ".cache", ignore_errors=True)
    (directory / "refs").mkdir(exist_ok=True)
    (directory / "refs" / "main").write_text(commit)


def get_cache_directories(models: Mapping[str, Path]) -> dict[str, Path]:
    """Return the directories of `models` by their names in the hub's cache, including legacy names without an owner."""
    models_by_short_name = {
        name.partition("/")[2]: models[name] for name in models if name.rpartition("/")[0] in OWNERS_OF_SHORT_NAMES
    }
    return {
        f"models--{name.replace('/', '--')}": directory
        for name, directory in {**models_by_short_name, **models}.items()
    }


def _get_ignore_patterns(files: list[str]) -> list[str]:
    """Return the patterns of weight files in other formats, unless `files` has no PyTorch or safetensors weights."""
    if "model.safetensors" in files or "model.safetensors.index.json" in files:
        return [*OTHER_FRAMEWORKS, "pytorch_model*"]
    return OTHER_FRAMEWORKS if any(file.startswith("pytorch_model") for file in files) else []


@contextmanager
def _translate_hub_errors(name: str, hint: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the library raises its own errors, its HTTP client's and OSError
        cause = str(error).strip().partition("\n")[0][:300].rstrip(".")
        raise EngineError(f"The model {name} could not be fetched from the hub: {cause}. {hint}") from error
