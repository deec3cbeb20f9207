"""The training loop, with early stopping and a learning-rate schedule, and batched inference."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.neural.batches import RowIndices, batch_by_token_budget, create_shuffled_batches
from blindrun_baselines.neural.hardware import HostCopy, get_device, use_mixed_precision, use_seed


@dataclass(frozen=True, kw_only=True)
class Schedule:
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.0
    warmup_fraction: float | None = None  # of the steps, followed by linear decay; None is a constant rate
    max_gradient_norm: float | None = None
    patience: int | None = None  # epochs without a better validation loss before stopping
    mixed_precision: bool = True
    optimizer: Callable[..., torch.optim.Optimizer] = lambda *args, **kwargs: torch.optim.AdamW(
        *args, fused=True, **kwargs
    )

    def get_learning_rate_factor(self, step: int, step_count: int) -> float:
        """Return the multiplier of the learning rate at `step` of `step_count`."""
        if self.warmup_fraction is None:
            return 1.0
        warmup_step_count = math.ceil(self.warmup_fraction * step_count)
        if step < warmup_step_count:
            return (step + 1) / warmup_step_count
        return (step_count - step) / max(1, step_count - warmup_step_count)


def create_progress_bar(title: str, total: int, unit: str) -> tqdm:
    """Return a progress bar that appears after 2 s. It updates rarely in a log, whose size a run limits."""
    update_interval_s = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        desc=title, total=total, unit=unit, delay=2, mininterval=update_interval_s, maxinterval=update_interval_s * 2
    )


def train_network(
    network: nn.Module,
    compute_loss: Callable[[RowIndices], torch.Tensor],
    lengths: Sequence[int],
    schedule: Schedule,
    *,
    seed: int,
    title: str = "Training",
    compute_validation_loss: Callable[[], float] | None = None,
    stop_on_training_loss: bool = False,
) -> list[float]:
    """Minimise `compute_loss` over batches of indices into `lengths`, and return each epoch's mean loss.

    With `compute_validation_loss` or `stop_on_training_loss`, the weights of the best epoch are restored at the end.
    Losses stay on the device, and are read only at the end of an epoch.
    """
    weights = [weight for weight in network.to(get_device()).parameters() if weight.requires_grad]
    optimizer = schedule.optimizer(weights, lr=schedule.learning_rate, weight_decay=schedule.weight_decay)
    step_count = schedule.epochs * math.ceil(len(lengths) / schedule.batch_size)
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: schedule.get_learning_rate_factor(step, step_count)
    )
    rng = np.random.default_rng(seed)
    history: list[float] = []
    best_loss, best_epoch, best_state = math.inf, 0, None
    with use_seed(seed), create_progress_bar(title, step_count, "step") as bar:
        for epoch in range(schedule.epochs):
            network.train()
            losses = []
            for rows in create_shuffled_batches(lengths, schedule.batch_size, rng):
                with use_mixed_precision(schedule.mixed_precision):
                    loss = compute_loss(rows)
                loss.backward()
                if schedule.max_gradient_norm:
                    nn.utils.clip_grad_norm_(weights, schedule.max_gradient_norm, foreach=True)
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()
                losses.append(loss.detach())
                bar.update()
            history.append(torch.stack(losses).mean().item())
            if not math.isfinite(history[-1]):
                raise BaselineError(
                    f"Training diverged: the loss is {history[-1]} at a learning rate of {schedule.learning_rate}. "
                    "Set a lower learning rate."
                )
            bar.set_postfix(loss=history[-1], refresh=False)
            if compute_validation_loss or stop_on_training_loss:
                network.eval()
                with torch.no_grad(), use_mixed_precision(schedule.mixed_precision):
                    epoch_loss = compute_validation_loss() if compute_validation_loss else history[-1]
                if epoch_loss < best_loss:
                    best_loss, best_epoch = epoch_loss, epoch
                    best_state = {name: tensor.clone() for name, tensor in network.state_dict().items()}
                elif schedule.patience and epoch - best_epoch >= schedule.patience:
                    break
    if best_state:
        network.load_state_dict(best_state)
    network.eval()
    return history


def run_inference(
    network: nn.Module,
    forward: Callable[[RowIndices], torch.Tensor],
    lengths: Sequence[int],
    *,
    output_lengths: Sequence[int] | None = None,
    title: str = "Predicting",
    token_budget: int | None = None,
    mixed_precision: bool = True,
) -> list[torch.Tensor]:
    """Call `forward` on batches of indices into `lengths`, and return each text's output on the CPU, in input order.

    `forward` returns one row for each text, or else as many as the text has in `output_lengths`. A batch's output is
    read after the next batch is queued, so that a GPU stays busy.
    """
    network.to(get_device()).eval()
    outputs: dict[int, torch.Tensor] = {}
    pending: list[tuple[RowIndices, HostCopy]] = []

    def collect_output(rows: RowIndices, copy: HostCopy) -> None:
        output = copy.wait_for_result()
        parts = output.unbind() if output_lengths is None else output.split([output_lengths[row] for row in rows])
        outputs.update(zip(rows.tolist(), parts, strict=True))
        bar.update(len(rows))

    with torch.no_grad(), use_mixed_precision(mixed_precision), create_progress_bar(title, len(lengths), "text") as bar:
        for rows in batch_by_token_budget(lengths, token_budget):
            pending.append((rows, HostCopy(forward(rows))))
            if len(pending) > 1:
                collect_output(*pending.pop(0))
        if pending:
            collect_output(*pending.pop())
    return [outputs[row] for row in range(len(lengths))]


def compute_probabilities(logits: Sequence[torch.Tensor]) -> np.ndarray:
    return torch.stack(list(logits)).double().softmax(-1).numpy()
