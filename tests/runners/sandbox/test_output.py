import pytest

from blindrun_runners.engine.docker_api import is_podman
from blindrun_runners.errors import EngineError
from blindrun_runners.sandbox import output


@pytest.fixture(autouse=True, params=["directly if possible", "through the engine"])
def _read_method(request, monkeypatch):
    if request.param == "through the engine":
        monkeypatch.setattr(output, "can_read_volume", lambda directory: False)


def test_only_regular_files_are_collected(run):
    result = run(
        "cd $outputDir; mkdir -p en/é; echo one > en/é/a.xml; echo two > b; ln b c; : > empty; chmod 0 b en; "
        "ln -s /etc/passwd link; ln -s /etc directory; mkfifo pipe"
    )
    assert result.exit_status == "finished"
    assert result.log == ""
    assert result.files == {"en/é/a.xml": b"one\n", "b": b"two\n", "c": b"two\n", "empty": b""}


def test_output_exactly_at_limits_is_collected(run):
    result = run(f"cd $outputDir; for i in $(seq 9); do printf x > $i; done; head -c {2**20 - 9} /dev/zero > big")
    assert result.exit_status == "finished"
    assert len(result.files) == 10
    assert sum(map(len, result.files.values())) == 2**20


@pytest.mark.parametrize(
    "command",
    [
        "cat /dev/zero > a; true",
        "for i in $(seq 100); do touch $i; done; true",
        "truncate -s 1000000000000 sparse",
        "head -c 600000 /dev/zero > a; ln a b",
    ],
)
def test_output_over_the_limits_is_invalid(run, command):
    result = run(f"cd $outputDir; {command}")
    assert result.exit_status == "invalid_output"
    assert result.files == {}
    assert "1 MB or 10 files" in result.detail


def test_unlinked_files_count_towards_size_limit(run):
    result = run("exec 3> $outputDir/a; rm $outputDir/a; cat /dev/zero >&3")
    assert "No space left on device" in result.log


def test_deeply_nested_output_is_not_platform_error(run):
    result = run(f"cd $outputDir; for i in $(seq 30); do mkdir {'d' * 200}; cd -P {'d' * 200}; done", output_files=99)
    assert result.exit_status in ("finished", "invalid_output")
    assert result.files == {}


def test_lost_output_volume_raises_engine_error(run, docker_client, list_resources, monkeypatch):
    if is_podman(docker_client.info()):
        monkeypatch.setattr(
            output, "can_read_volume", lambda directory: False
        )  # its volume can stay mounted after the kill

    def stop_pause_container(_):
        docker_client.api.kill(next(name for name in list_resources() if name.endswith("holder")).lstrip("/"))

    with pytest.raises(EngineError, match="held the run's output"):
        run("touch $outputDir/a; echo written", on_log=stop_pause_container)
