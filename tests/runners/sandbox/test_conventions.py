"""Programs written for TIRA and Codabench find their paths, inside the sandbox's limits."""

import tarfile
from dataclasses import asdict, replace
from types import SimpleNamespace

import pytest

from blindrun_runners.job import create_evaluator_job
from tests.support.images import make_member

TIRA_MODEL = "/root/.cache/huggingface/hub/models--someone--bert"


@pytest.fixture
def run_job(sandbox, tmp_path):
    def run_job(job):
        result = sandbox.run(job, tmp_path / "output.tar")
        with tarfile.open(tmp_path / "output.tar") as tar:
            return SimpleNamespace(
                **asdict(result), files={member.name: tar.extractfile(member).read() for member in tar}
            )

    return run_job


@pytest.fixture
def evaluate(run_job, job, tmp_path):
    directories = {name: tmp_path / name for name in ("truth", "predictions", "program")}
    for name, directory in directories.items():
        (directory / "nested").mkdir(parents=True)
        (directory / "data.txt").write_text(f"{name}\n")
        directory.chmod(0o777)

    def evaluate(convention, command, image=job.image):
        return run_job(create_evaluator_job(image, command, convention, job.limits, **directories))

    return evaluate


@pytest.fixture
def model_job(job, tmp_path):
    for name, text in {"refs/main": "pinned", "snapshots/pinned/weights": "mounted\n"}.items():
        (path := tmp_path / "model" / name).parent.mkdir(parents=True)
        path.write_text(text)
    return replace(job, models={"someone/bert": tmp_path / "model"})


def test_model_is_mounted_in_root_cache_beside_image_revisions(run_job, model_job, make_image):
    image = make_image(
        make_member(f"{TIRA_MODEL[1:]}/snapshots/older/weights", "built in\n"),
        make_member(f"{TIRA_MODEL[1:]}/refs/main", "older"),
    )
    command = f"cd {TIRA_MODEL}/snapshots; cat $(cat ../refs/main)/weights older/weights; touch pinned/a 2>&1"
    result = run_job(replace(model_job, image=image, command=command))
    assert result.log == "mounted\nbuilt in\ntouch: pinned/a: Read-only file system\n"


def test_private_model_is_mounted_in_image_without_root_cache(run_job, model_job):
    (model_job.models["someone/bert"] / "snapshots/pinned/weights").chmod(0o600)
    assert run_job(replace(model_job, command=f"cat {TIRA_MODEL}/snapshots/pinned/weights")).log == "mounted\n"


def test_image_with_volume_over_root_cache_reads_model_from_hub_cache(run_job, model_job, make_image):
    image = make_image(make_member("root/.cache/own", "own\n"), Volumes={"/root/.cache": {}})
    command = "cat /root/.cache/own $HF_HUB_CACHE/*/snapshots/pinned/weights"
    assert run_job(replace(model_job, image=image, command=command)).log == "own\nmounted\n"


def test_submission_has_older_tira_variables_and_no_evaluator_paths(run):
    result = run("env | grep _DIRECTORY | sort; ls /tira-data")
    assert result.log.split()[:2] == [
        "TIRA_INPUT_DIRECTORY=/tira-data/input",
        "TIRA_OUTPUT_DIRECTORY=/tira-data/output",
    ]
    assert result.log.split()[2:] == ["input", "output", "train"]


def test_tira_evaluator_has_truth_and_output_at_both_paths(evaluate):
    command = (
        "cat /tira-data/input_truth/data.txt /tira-data/input-run/data.txt > /tira-data/eval_output/a; "
        "cat /tira-data/input/data.txt > /tira-data/output/b; echo $inputDataset $outputDir; "
        "for path in /tira-data/input_truth $inputRun $program; do touch $path/a 2>/dev/null && echo $path; done"
    )
    result = evaluate("tira", command)
    assert result.files == {"a": b"truth\npredictions\n", "b": b"truth\n"}
    assert result.log == "/tira-data/input /tira-data/output\n"


def test_tira_output_paths_share_one_limit(evaluate):
    command = "for name in output eval_output; do head -c 700000 /dev/zero > /tira-data/$name/$name; done"
    assert evaluate("tira", command).exit_status == "invalid_output"


@pytest.mark.parametrize("members", [[], [make_member("bin/.wh.sh")]], ids=["shell", "no shell"])
def test_codabench_variables_are_substituted(evaluate, make_image, members):
    command = "echo $input $output $program '$hidden' $predictions $tmp $shared $ingestion_program"
    assert evaluate("codabench", command, make_image(*members)).log == (
        "/app/input /app/output /app/program /app/input/ref /app/input/res /app/output /app/shared /app/program\n"
    )


def test_codabench_command_keeps_its_own_shell_variables(evaluate):
    command = "tmp=/tmp/own; for hidden in a; do echo $tmp $hidden --shared='$shared'; done"
    assert evaluate("codabench", command).log == "/tmp/own a --shared=/app/shared\n"


@pytest.mark.parametrize("user", ["", "1000"])
def test_codabench_writes_reach_neither_host_nor_next_run(evaluate, make_image, tmp_path, user):
    image = make_image(User=user, Volumes={"/app/program": {}, "/app/shared": {}})
    command = (
        "set -e; cat data.txt $predictions/data.txt; find nested $predictions/nested $shared -type f; "
        "for path in data.txt nested/a $predictions/data.txt $predictions/nested/a $shared/a; do echo a > $path; done; "
        "cp /bin/busybox echo; ./echo executed; ! touch $hidden/a 2>/dev/null"
    )
    for _ in range(2):
        result = evaluate("codabench", command, image)
        assert result.exit_status == "finished"
        assert result.log == "program\npredictions\nexecuted\n"
    assert (tmp_path / "program/data.txt").read_text() == "program\n"
    assert (tmp_path / "predictions/data.txt").read_text() == "predictions\n"


def test_codabench_writable_directories_are_limited_and_removed(evaluate, sandbox, list_resources, tmp_path):
    (tmp_path / "program/weights").write_bytes(bytes(6 * 2**20))  # larger than tmp_mb
    command = (
        "for path in $program $predictions $shared; do head -c 9000000 /dev/zero > $path/a 2>/dev/null; "
        "wc -c < $path/a; rm $path/a; done; for i in $(seq 100); do touch $i 2>/dev/null; done; ls | wc -l"
    )
    *sizes, file_count = map(int, evaluate("codabench", command).log.split())
    assert [4 * 2**20 <= size < 5.1 * 2**20 for size in sizes] == [True] * 3
    assert 13 <= file_count <= 14
    sandbox.clean_up()
    assert list_resources() == []


def test_volume_that_blocks_mount_points_is_reported_as_image_error(evaluate, make_image):
    result = evaluate("codabench", "true", make_image(Volumes={"/app": {}}))
    # Some runtimes create mount points before they make the VOLUME read-only.
    assert result.exit_status == "finished" or (result.exit_status == "crashed" and "VOLUME" in result.detail)


def test_evaluator_reads_mounted_model(run_job, model_job, tmp_path):
    (tmp_path / "data").mkdir()
    directories = {"truth": tmp_path / "data", "predictions": tmp_path / "data", "program": None}
    command = "cat $HF_HUB_CACHE/*/snapshots/pinned/weights"
    job = create_evaluator_job(
        model_job.image, command, "tira", model_job.limits, **directories, models=model_job.models
    )
    assert run_job(job).log == "mounted\n"
