import pytest
import torch
from torch import nn

from blindrun_baselines.cli import main
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.neural import hardware
from blindrun_baselines.neural.kernels import MIN_CONVOLUTION_ROWS, ConvolvedLinear, apply_dropout


@pytest.mark.skipif(torch.cuda.is_available(), reason="tests the CPU's precision")
@pytest.mark.parametrize(("features", "dtype"), [({"avx2": True}, torch.float32), ({"amx_bf16": True}, torch.bfloat16)])
def test_bfloat16_is_used_only_where_the_processor_has_it(monkeypatch, features, dtype):
    monkeypatch.delenv("BLINDRUN_PRECISION", raising=False)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert hardware.get_precision() == dtype


@pytest.fixture
def unusable_gpu(monkeypatch, tmp_path):
    """The environment of a sandboxed run with a GPU's device file, under a torch that cannot use any GPU."""
    if torch.cuda.is_available():
        pytest.skip("torch can use this machine's GPU")
    (tmp_path / "nvidia3").touch()
    monkeypatch.setattr(hardware, "DEVICE_DIRECTORY", tmp_path)
    monkeypatch.setenv("TIRA_OUTPUT_DIR", str(tmp_path))
    monkeypatch.setenv("NVIDIA_VISIBLE_DEVICES", "void")  # as under CDI
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    hardware.get_device.cache_clear()
    yield
    hardware.get_device.cache_clear()


def test_baseline_fails_before_training_if_torch_cannot_use_its_gpu(unusable_gpu, task_directory, capsys):
    directories = ["--train", str(task_directory), "-i", str(task_directory), "-o", str(task_directory / "out")]
    with pytest.raises(SystemExit, match=r"torch \S+ cannot use the GPU: .*(CUDA|NVIDIA).*\. Install a CUDA build"):
        main(["shallow-cnn", *directories])
    assert "Training" not in capsys.readouterr().err
    main(["constant", *directories])
    assert "Device: CPU (this system does not use a GPU)" in capsys.readouterr().err


@pytest.mark.parametrize("case", ["hidden", "no sandbox", "no device"])
def test_cpu_is_used_if_no_gpu_is_assigned(unusable_gpu, monkeypatch, tmp_path, case):
    match case:
        case "hidden":
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        case "no sandbox":
            monkeypatch.delenv("TIRA_OUTPUT_DIR")
        case "no device":
            (tmp_path / "nvidia3").rename(tmp_path / "nvidiactl")
    assert hardware.get_device().type == "cpu"


def test_device_is_logged_when_training_and_when_loading(task_directory, capsys):
    expected = f"Device: {torch.cuda.get_device_name() if torch.cuda.is_available() else 'CPU, threads: '}"
    main(["shallow-cnn", "--train", str(task_directory), "-o", str(task_directory / "saved"), "--set", "epochs=1"])
    assert expected in capsys.readouterr().err
    main(
        [
            "shallow-cnn",
            "--load",
            str(task_directory / "saved"),
            "-i",
            str(task_directory),
            "-o",
            str(task_directory / "out"),
        ]
    )
    assert expected in capsys.readouterr().err


def test_unknown_precision_is_rejected(monkeypatch):
    monkeypatch.setenv("BLINDRUN_PRECISION", "half")
    with pytest.raises(BaselineError, match="bfloat16 or float32"):
        hardware.get_precision()


def test_threads_stay_within_the_cpu_limit(monkeypatch):
    thread_count = torch.get_num_threads()
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # joblib uses the minimum of this and the cgroup limit
    try:
        torch.set_num_threads(8)
        hardware.get_device.__wrapped__()
        assert torch.get_num_threads() == 1
    finally:
        torch.set_num_threads(thread_count)


def test_use_seed_restores_random_state():
    state = torch.get_rng_state()
    with hardware.use_seed(1):
        first = torch.rand(3)
    assert torch.equal(state, torch.get_rng_state())
    with hardware.use_seed(1):
        assert torch.equal(first, torch.rand(3))


def test_convolved_linear_matches_linear_outputs_and_gradients():
    with hardware.use_seed(0):
        linear, convolved, values = nn.Linear(6, 5), ConvolvedLinear(6, 5), torch.randn(2, MIN_CONVOLUTION_ROWS, 6)
    convolved.load_state_dict(linear.state_dict())
    torch.testing.assert_close(convolved(values), linear(values))
    for layer in (linear, convolved):
        layer(values).square().mean().backward()
    torch.testing.assert_close(convolved.weight.grad, linear.weight.grad)


def test_dropout_rate_is_uniform_and_mean_is_preserved():
    with hardware.use_seed(0):
        dropped = apply_dropout(torch.ones(50_001, 4), 0.1, training=True)
    torch.testing.assert_close((dropped == 0).float().mean(0), torch.full([4], 0.1), atol=0.006, rtol=0)
    assert dropped.mean() == pytest.approx(1, abs=0.005)
    assert apply_dropout(torch.ones(9), 0.5, training=False).all()
