import pytest
import torch
from torch import nn

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.neural.hardware import get_device
from blindrun_baselines.neural.training import Schedule, run_inference, train_network


def create_network_and_loss():
    """Return a one-unit network, and a loss function that is minimal when its bias is 10."""
    network = nn.Linear(1, 1)
    nn.init.zeros_(network.bias)
    return network, lambda rows: (network.bias - 10).square().sum()


def test_early_stopping_restores_best_epoch():
    network, compute_loss = create_network_and_loss()
    schedule = Schedule(epochs=50, batch_size=1, learning_rate=0.5, patience=2)
    history = train_network(
        network, compute_loss, [1], schedule, seed=0, compute_validation_loss=lambda: abs(network.bias.item() - 2)
    )
    assert len(history) == 6
    assert history == sorted(history, reverse=True)
    assert network.bias.item() == pytest.approx(2, abs=0.05)


def test_learning_rate_warms_up_and_decays_without_reaching_zero():
    schedule = Schedule(epochs=1, batch_size=1, learning_rate=1, warmup_fraction=0.2)
    assert [schedule.get_learning_rate_factor(step, 10) for step in range(10)] == [
        0.5,
        1,
        *(n / 8 for n in range(8, 0, -1)),
    ]


def test_nan_loss_raises_error():
    network, compute_loss = create_network_and_loss()
    with pytest.raises(BaselineError, match="diverged"):
        train_network(
            network,
            lambda rows: compute_loss(rows) * torch.nan,
            [1],
            Schedule(epochs=1, batch_size=1, learning_rate=1),
            seed=0,
        )


def test_inference_returns_results_in_input_order():
    network = nn.Linear(1, 1)
    assert run_inference(network, torch.as_tensor, [3, 900, 1, 500, 500]) == [0, 1, 2, 3, 4]
    assert network.bias.device.type == get_device().type
