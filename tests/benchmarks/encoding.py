"""Our encoder against sentence-transformers' `encode` and ONNX Runtime, on the same texts and maximum length.

sentence-transformers runs with its defaults, and also in bfloat16 with large batches if the hardware supports that.
"""

import os
import statistics
import time
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from sentence_transformers import SentenceTransformer
from sklearn.preprocessing import normalize
from tokenizers import Tokenizer

from blindrun_baselines.neural.batches import batch_by_token_budget
from blindrun_baselines.neural.encoder import Encoder
from blindrun_baselines.neural.hardware import get_device
from blindrun_baselines.neural.pretrained import handle_model_loading
from tests.benchmarks.measurements import Measurement, measure_seconds
from tests.benchmarks.neural_setup import (
    BASE_MODEL,
    MAX_TOKENS,
    SMALL_MODEL,
    describe_hardware,
    get_gpu_target,
    iterate_precisions,
    sample_texts,
    scale_count,
    time_call,
)

MODELS = {BASE_MODEL: ("mBERT", 400), SMALL_MODEL: ("MiniLM", 1500)}
WARM_UP_TEXT_COUNT = 8
LARGE_BATCH_SIZE = 256
ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"
ONNX_FILES = {"float32": "onnx/model.onnx", "int8": "onnx/model_quantized.onnx"}
ONNX_TOKEN_BUDGETS = (1, 64, 128, 256, 512, 1024)  # 1 gives batches of one text
ONNX_TEXT_COUNT, ONNX_REPEAT_COUNT = 300, 3


def run_benchmark():
    texts, _, origin = sample_texts(
        "xhate999", WARM_UP_TEXT_COUNT + max(scale_count(count) for _, count in MODELS.values())
    )
    warm_up_texts, texts = texts[:WARM_UP_TEXT_COUNT], texts[WARM_UP_TEXT_COUNT:]
    for model, (name, count) in MODELS.items():
        yield from _compare_with_sentence_transformers(name, model, warm_up_texts, texts[: scale_count(count)], origin)
    if not find_spec("onnxruntime"):
        print("Skipped the comparison with ONNX Runtime: it is not installed, and has no wheels for Python 3.15.")
    elif get_device().type == "cpu":
        yield from _compare_with_onnx_runtime(warm_up_texts, texts[: scale_count(ONNX_TEXT_COUNT)], origin)


def _compare_with_sentence_transformers(name, model, warm_up_texts, texts, origin):
    def time_reference(dtype, **options):
        with handle_model_loading(model):
            reference = SentenceTransformer(model, device=str(get_device()), model_kwargs={"dtype": dtype})
        reference.max_seq_length = MAX_TOKENS
        reference.encode(warm_up_texts, **options)
        return time_call(partial(reference.encode, **options), texts)

    default_s, reference_vectors = time_reference(torch.float32)
    for precision in iterate_precisions():
        encoder = Encoder(model, MAX_TOKENS)
        encoder.embed(warm_up_texts)
        actual_s, vectors = time_call(encoder.embed, texts)
        title, references = f"Encoding, {name}, {precision}", [("default", default_s, 3)]
        if precision == "bfloat16":
            large_batch_s, _ = time_reference(torch.bfloat16, batch_size=LARGE_BATCH_SIZE)
            references.append((f"bfloat16, batch {LARGE_BATCH_SIZE}", large_batch_s, get_gpu_target(2)))
        for reference_name, reference_s, target in references:
            note = f"{reference_s:.1f} s / {actual_s:.1f} s; {len(texts):,} texts, {origin}; {describe_hardware()}"
            yield Measurement(
                f"{title}: {reference_name} / ours", reference_s / actual_s, "x", at_least=target, note=note
            )
        yield _measure_minimum_cosine(title, vectors, reference_vectors, at_least=99.5)


def _compare_with_onnx_runtime(warm_up_texts, texts, origin):
    """Yield ratios of CPU time on one thread, where neither side spends any on waiting for other threads.

    Each ONNX model runs at its fastest batch size. The sides alternate, and the median of the repeats counts.
    """
    torch.set_num_threads(1)
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    onnx_encoders, vectors = {}, {}
    for name, file_name in ONNX_FILES.items():
        embed = OnnxEncoder(file_name).embed
        embed(warm_up_texts, min(ONNX_TOKEN_BUDGETS))
        budget = min(
            ONNX_TOKEN_BUDGETS,
            key=lambda budget: measure_seconds(partial(embed, texts[::3], budget), time.process_time),
        )
        onnx_encoders[name] = partial(embed, token_budget=budget)

    def measure_cpu_seconds(name, embed):
        return measure_seconds(lambda: vectors.update({name: embed(texts)}), time.process_time)

    for precision in iterate_precisions():
        encoders = onnx_encoders | {"ours": Encoder(SMALL_MODEL, MAX_TOKENS).embed}
        encoders["ours"](warm_up_texts)
        repeats = [
            {name: measure_cpu_seconds(name, encoders[name]) for name in encoders} for _ in range(ONNX_REPEAT_COUNT)
        ]
        cpu_s = {name: statistics.median(repeat[name] for repeat in repeats) for name in encoders}
        for name, embed in onnx_encoders.items():
            title = f"Encoding, MiniLM, {precision}, ONNX Runtime {name}"
            note = f"{cpu_s[name]:.1f} / {cpu_s['ours']:.1f} CPU s; {len(texts):,} texts, {origin}; "
            note += f"{embed.keywords['token_budget']} tokens in its batches; {describe_hardware()}"
            yield Measurement(f"{title} / ours", cpu_s[name] / cpu_s["ours"], "x", note=note)
            yield _measure_minimum_cosine(title, vectors["ours"], vectors[name])


class OnnxEncoder:
    """MiniLM in ONNX Runtime, with all graph optimisations and with batches of texts of similar length."""

    def __init__(self, file_name):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = torch.get_num_threads()
        self.session = onnxruntime.InferenceSession(hf_hub_download(ONNX_MODEL, file_name), options)
        self.tokenizer = Tokenizer.from_pretrained(ONNX_MODEL)
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(MAX_TOKENS)

    def embed(self, texts, token_budget):
        """Return the sum of each text's token states, which has the direction of its mean."""
        tokens = [encoding.ids for encoding in self.tokenizer.encode_batch_fast(texts)]
        lengths, vectors = np.array([len(ids) for ids in tokens]), {}
        for rows in batch_by_token_budget(lengths, token_budget):
            mask = np.arange(lengths[rows].max()) < lengths[rows, None]
            ids = np.zeros(mask.shape, dtype=np.int64)
            ids[mask] = np.concatenate([tokens[row] for row in rows])
            inputs = {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": np.zeros_like(ids)}
            [states] = self.session.run(None, inputs)
            vectors.update(zip(rows, (states * mask[..., None]).sum(1), strict=True))
        return np.stack([vectors[row] for row in range(len(texts))])


def _measure_minimum_cosine(title, vectors, reference_vectors, at_least=None):
    cosine = (normalize(vectors) * normalize(reference_vectors)).sum(axis=1).min()
    return Measurement(f"{title}: minimum cosine", 100 * float(cosine), "%", at_least=at_least)
