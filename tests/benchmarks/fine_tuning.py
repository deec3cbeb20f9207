"""Our training loop against the transformers Trainer's default with dynamic padding.

The model, texts, maximum length, learning rate and single epoch are the same, and tokenising is timed on both sides.
Ours freezes the embeddings, and is run at its own batch size and at the Trainer's. The Trainer saves no checkpoint.
Where the hardware has bfloat16, the Trainer also runs in bfloat16 at each batch size.
"""

import tempfile
from pathlib import Path

import numpy as np
import transformers
from scipy.special import softmax

from blindrun_baselines.neural.finetuning import create_finetuning_schedule, predict_probabilities, train_classifier
from blindrun_baselines.neural.hardware import get_device
from blindrun_baselines.neural.pretrained import handle_model_loading
from blindrun_baselines.neural.transformer import load_transformer
from blindrun_tasks.scoring import score
from tests.benchmarks.measurements import Measurement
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
from tests.tasks.bundles import load_test_truth, write_lines, write_manual_bundle

DEFAULT_BATCH_SIZE, TRAINER_BATCH_SIZE = 32, 8
WARM_UP_TEXT_COUNT = 2


def run_benchmark():
    get_device()  # sets the threads for both sides
    yield from _compare_with_trainer(
        "mBERT", BASE_MODEL, "xhate999", scale_count(160), held_out_count=0, learning_rate=5e-5
    )
    yield from _compare_with_trainer(
        "MiniLM",
        SMALL_MODEL,
        "tweeteval",
        scale_count(2000),
        held_out_count=min(scale_count(600), 2000),
        learning_rate=1e-4,
    )


def _compare_with_trainer(name, model, source, count, *, held_out_count, learning_rate):
    texts, labels, origin = sample_texts(source, held_out_count + count)
    classes = sorted(set(labels))
    targets = [classes.index(label) for label in labels]
    held_out_texts, held_out_targets = texts[:held_out_count], targets[:held_out_count]
    texts, targets = texts[held_out_count:], targets[held_out_count:]
    arguments = model, texts, targets, learning_rate, held_out_texts
    warm_up_arguments = model, texts[:WARM_UP_TEXT_COUNT], targets[:WARM_UP_TEXT_COUNT], learning_rate, []
    _train_with_trainer(*warm_up_arguments)
    reference_s, reference_scores = _train_with_trainer(*arguments)
    reference_metrics = _compute_metrics(reference_scores, held_out_targets) if held_out_texts else {}
    for precision in iterate_precisions():
        _train_with_blindrun(*warm_up_arguments, WARM_UP_TEXT_COUNT)
        for batch_size in (DEFAULT_BATCH_SIZE, TRAINER_BATCH_SIZE):
            duration_s, scores = _train_with_blindrun(*arguments, batch_size)
            title = f"Fine-tuning, {name}, {precision}, batch {batch_size}"
            references = [("Trainer", reference_s, 2)]
            if precision == "bfloat16":
                options = {"bf16": True, "per_device_train_batch_size": batch_size}
                _train_with_trainer(*warm_up_arguments, **options)
                same_settings_s, _ = _train_with_trainer(model, texts, targets, learning_rate, [], **options)
                references.append(("Trainer with the same settings", same_settings_s, get_gpu_target(2)))
            for reference_name, trainer_s, target in references:
                note = f"{trainer_s:.1f} s / {duration_s:.1f} s; {len(texts):,} texts, {origin}; {describe_hardware()}"
                yield Measurement(
                    f"{title}: {reference_name} / ours", trainer_s / duration_s, "x", at_least=target, note=note
                )
            for metric, reference in reference_metrics.items():
                estimate = _compute_metrics(scores, held_out_targets)[metric]
                lower_bound = reference.low and round(100 * reference.low, 1)
                note = f"Blindrun {_format_estimate(estimate)}; Trainer {_format_estimate(reference)}; "
                note += f"{len(held_out_texts):,} held-out texts"
                yield Measurement(f"{title}: {metric}", 100 * estimate.value, "%", at_least=lower_bound, note=note)


def _train_with_blindrun(model, texts, targets, learning_rate, held_out_texts, batch_size):
    network = load_transformer(model, 2, max_tokens=MAX_TOKENS)
    schedule = create_finetuning_schedule(1, batch_size, learning_rate)
    duration_s, _ = time_call(lambda: train_classifier(network, network.tokenise(texts), targets, schedule, seed=0))
    if not held_out_texts:
        return duration_s, None
    return duration_s, predict_probabilities(network, network.tokenise(held_out_texts))[:, 1]


def _train_with_trainer(model, texts, targets, learning_rate, held_out_texts, **options):
    transformers.set_seed(0)
    with handle_model_loading(model):
        tokenizer = transformers.AutoTokenizer.from_pretrained(model)
        network = transformers.AutoModelForSequenceClassification.from_pretrained(model, num_labels=2)

    def encode_texts(raw_texts):
        return [{"input_ids": ids} for ids in tokenizer(raw_texts, truncation=True, max_length=MAX_TOKENS)["input_ids"]]

    def train():
        trainer.train_dataset = [row | {"label": y} for row, y in zip(encode_texts(texts), targets, strict=True)]
        trainer.train()

    with tempfile.TemporaryDirectory() as directory:
        is_cuda = get_device().type == "cuda"
        options |= {
            "save_strategy": "no",
            "disable_tqdm": True,
            "dataloader_pin_memory": is_cuda,
            "use_cpu": not is_cuda,
        }
        options.setdefault("per_device_train_batch_size", TRAINER_BATCH_SIZE)
        arguments = transformers.TrainingArguments(
            directory, num_train_epochs=1, learning_rate=learning_rate, **options
        )
        trainer = transformers.Trainer(network, arguments, transformers.DataCollatorWithPadding(tokenizer))
        trainer.remove_callback(transformers.PrinterCallback)
        duration_s, _ = time_call(train)
        if not held_out_texts:
            return duration_s, None
        return duration_s, softmax(trainer.predict(encode_texts(held_out_texts)).predictions, axis=1)[:, 1]


def _compute_metrics(scores, targets):
    truth = [{"id": f"i{index}", "label": str(target)} for index, target in enumerate(targets)]
    lines = [
        {"id": f"i{index}", "label": str(int(probability > 0.5)), "score": probability}
        for index, probability in enumerate(scores.tolist())
    ]
    with tempfile.TemporaryDirectory() as directory:
        bundle = write_manual_bundle(Path(directory, "bundle"), truth, positive="1", metrics=["macro_f1", "roc_auc"])
        [result] = score(load_test_truth(bundle), write_lines(Path(directory, "predictions.jsonl"), lines))
    return {metric: interval for metric, interval in result.metrics.items() if interval.value is not None}


def _format_estimate(interval):
    return "{:.3f} [{:.3f}, {:.3f}]".format(*np.array(interval, float))
