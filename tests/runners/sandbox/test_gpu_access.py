from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blindrun_runners.engine import nvml
from blindrun_runners.errors import ImageError
from blindrun_runners.job import ExitStatus
from blindrun_runners.sandbox import container
from blindrun_runners.sandbox.gpu_requirements import check_gpu_requirements
from tests.support.gpus import GPUS

H100_GPU, T4_GPU = GPUS[:2]


@pytest.mark.parametrize(
    "environment",
    [
        [],
        ["NVIDIA_REQUIRE_CUDA="],
        ["NVIDIA_REQUIRE_CUDA=cuda>=12.2.0"],
        ["NVIDIA_REQUIRE_CUDA=cuda>=9.10"],
        ["NVIDIA_REQUIRE_CUDA=cuda>=12.8 brand=grid,driver>=535,driver<536  brand=Tesla,driver>=535,driver<536,"],
        ["NVIDIA_REQUIRE_CUDA=cuda>=13", "NVIDIA_DISABLE_REQUIRE=true"],
        ["NVIDIA_REQUIRE_CUDA=cuda>=12", "CUDA_VERSION=12.8.1"],
        ["CUDA_VERSION=12.2.2"],
        ["NVIDIA_REQUIRE_JETPACK_HOST_MOUNTS=base-only"],
    ],
)
def test_satisfied_requirements_are_accepted(environment):
    assert check_gpu_requirements(environment, [T4_GPU]) is None


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        (["NVIDIA_REQUIRE_CUDA=cuda>=12.10"], "too old.*requires cuda>=12.10.*Tesla T4.*CUDA up to 12.2"),
        (["NVIDIA_REQUIRE_CUDA=cuda>=12.8 brand=tesla,driver>=470,driver<471 brand=grid,driver>=535"], "too old"),
        (["NVIDIA_REQUIRE_CUDA=cuda>=13", "NVIDIA_DISABLE_REQUIRE=0"], "too old"),
        (["CUDA_VERSION=12.8.1"], "too old.*CUDA_VERSION requires cuda>=12.8,"),
        (["NVIDIA_REQUIRE_CUDA=cuda>=12", "NVIDIA_REQUIRE_ARCH=arch>=8"], "does not suit.*compute capability 7.5"),
        (["NVIDIA_REQUIRE_CUDA=cuda>=twelve"], "NVIDIA_REQUIRE_CUDA has the invalid constraint 'cuda>=twelve'"),
    ],
)
def test_unsatisfied_requirement_names_the_variable_and_the_gpu(environment, expected):
    with pytest.raises(ImageError, match=expected):
        check_gpu_requirements(environment, [T4_GPU])


@given(st.lists(st.sampled_from(["cuda", "brand", "arch", ">", "=", "!", "12", "9" * 5000, ".", ",", " ", "٣"])))
def test_any_expression_is_accepted_or_raises_image_error(tokens):
    expression = "".join(tokens)
    with suppress(ImageError):
        check_gpu_requirements([f"NVIDIA_REQUIRE_CUDA={expression}", f"CUDA_VERSION={expression}"], GPUS)
    assert check_gpu_requirements([f"NVIDIA_REQUIRE_CUDA=cuda>=12 {expression}"], GPUS) is None


@pytest.fixture
def run_on_gpus(sandbox, job, tmp_path, monkeypatch):
    """Run a real container with a GPU run's configuration, less the device request that needs the hardware."""
    monkeypatch.setattr(nvml, "list_gpus", lambda: GPUS)
    monkeypatch.setattr(container, "build_device_requests", lambda _: [])
    return lambda gpus, **fields: sandbox.run(
        replace(job, gpus=tuple(gpu.uuid for gpu in gpus), **fields), tmp_path / "output.tar"
    )


def test_sandbox_checks_requirements_against_allocated_gpus(run_on_gpus, make_image):
    image = make_image(Env=["NVIDIA_REQUIRE_CUDA=cuda>=12.8"], Cmd=["/bin/env"])
    assert "NVIDIA_DISABLE_REQUIRE=1" in run_on_gpus([H100_GPU], image=image).log
    assert run_on_gpus([], image=image).exit_status is ExitStatus.FINISHED
    result = run_on_gpus([H100_GPU, T4_GPU], image=image)
    assert result.exit_status is ExitStatus.CRASHED
    assert "GPU driver is too old" in result.detail


def test_display_devices_are_masked_in_addition_to_the_engines_defaults(run_on_gpus, monkeypatch):
    monkeypatch.setattr(container, "DISPLAY_DEVICE_PATHS", ("/dev/zero", *container.DISPLAY_DEVICE_PATHS))
    command = "head -c 3 /dev/zero | wc -c; cut -d ' ' -f 2 /proc/mounts | grep -E '^/(proc|sys)/' | sort"
    byte_count, *default_mounts = run_on_gpus([], command=command).log.split()
    assert byte_count == "3"
    assert "/sys/firmware" in default_mounts
    assert run_on_gpus([H100_GPU], command=command).log.split() == ["0", *default_mounts]
