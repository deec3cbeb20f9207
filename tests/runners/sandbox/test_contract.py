import re
import tarfile
from dataclasses import replace

import pytest

from blindrun_runners.errors import EngineError, ImageNotFoundError
from blindrun_runners.sandbox import exit_status, runner
from tests.support.images import make_member

NO_SHELL = make_member("bin/.wh.sh")


def test_inputs_are_read_and_output_is_collected(run, tmp_path):
    parent_output = tmp_path / "earlier"
    parent_output.mkdir()
    (parent_output / "data.txt").write_text("earlier data\n")
    result = run(
        'cat $inputDataset/* "${trainDataset}"/* $inputRun/* > $outputDir/all; echo out; echo err >&2',
        input_run_dir=parent_output,
    )
    assert result.exit_status == "finished"
    assert result.exit_code == 0
    assert set(result.log.split()) == {"out", "err"}
    assert result.files == {"all": b"input data\ntrain data\nearlier data\n"}


def test_paths_are_exported(run):
    assert set(run("env").log.split()) >= {
        "inputDataset=/tira-data/input",
        "TIRA_INPUT_DATASET=/tira-data/input",
        "outputDir=/tira-data/output",
        "TIRA_OUTPUT_DIR=/tira-data/output",
        "trainDataset=/tira-data/train",
    }


def test_quoting_is_preserved(run):
    command = r"""printf '%s|' "a  b" 'c "d"' '$outputDir/e' "$outputDirectory" "\$outputDir" é""" + "\r\nprintf end"
    assert run(command).log == 'a  b|c "d"|/tira-data/output/e||$outputDir|é|end'


def test_command_replaces_entrypoint_unless_empty(run, make_image):
    image = make_image(Entrypoint=["echo", "-i", "$inputDataset"], Cmd=["default"])
    assert run(" ", image=image).log == "-i /tira-data/input default\n"
    assert run("echo mine", image=image).log == "mine\n"
    assert run(image=make_image(Entrypoint=[""], Cmd=["echo", "reset"])).log == "reset\n"


def test_image_without_shell_runs_simple_command(run, make_image):
    image = make_image(NO_SHELL)
    assert run('cp $inputDataset/data.txt "$outputDir/a b"', image=image).files == {"a b": b"input data\n"}
    assert "needs a shell" in run("cat $inputDataset/data.txt > $outputDir/a", image=image).detail


def test_root_image_reads_owner_only_weights(run, make_image):
    image = make_image(
        make_member("etc/passwd", "root:x:0:0::/root:/bin/sh\n"),
        make_member("root", type=tarfile.DIRTYPE, mode=0o700),
        make_member("root/.cache/huggingface/model.safetensors", "weights", mode=0o600),
    )
    command = "eval cat $HF_HOME/model.safetensors && mkdir -p $XDG_CACHE_HOME $MPLCONFIGDIR && chmod 755 $outputDir"
    result = run(command, image=image)
    assert result.exit_status == "finished"
    assert result.log == "weights"


def test_container_runs_as_image_user(run, make_image):
    image = make_image(make_member("weights", "weights", mode=0o600, uid=1000), User="1000")
    result = run("umask 077; id -u; cat /weights $inputDataset/* > /tmp/a; cp /tmp/a $outputDir", image=image)
    assert result.log == "1000\n"
    assert result.files == {"a": b"weightsinput data\n"}


def test_image_cache_variables_are_preserved(run, make_image):
    image = make_image(Env=["HF_HOME=/models", "OMP_NUM_THREADS=7", "TMPDIR=/scratch"])
    assert run("echo $HF_HOME $OMP_NUM_THREADS $TMPDIR", image=image).log == "/models 7 /tmp\n"


def test_private_inputs_are_readable_and_stay_private(run, job):
    (job.input_dir / "data.txt").chmod(0o600)
    job.train_dir.chmod(0o700)
    assert run("cat $inputDataset/* $trainDataset/*").log == "input data\ntrain data\n"
    assert (job.input_dir / "data.txt").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("members", "config", "expected_message"),
    [
        ([], {}, "no ENTRYPOINT or CMD"),
        ([], {"Cmd": ["python"]}, "not found"),
        ([], {"Cmd": ["/missing"]}, "no such file"),
        ([make_member("main", "#!/bin/sh", mode=0o644)], {"Cmd": ["/main"]}, "permission denied"),
        ([make_member("main", "echo", mode=0o755)], {"Cmd": ["/main"]}, "#! line"),
        ([make_member("main", "#!/bin/sh\r\necho\r\n", mode=0o755)], {"Cmd": ["/main"]}, "Windows line ends"),
        ([make_member("a.sh", "#!/bin/sh\r\n", mode=0o755)], {"Cmd": ["sh", "-c", "/a.sh; exit"]}, "Windows line ends"),
        ([], {"Cmd": ["true"], "User": "nobody-here"}, "nobody-here"),
        ([], {"Cmd": ["true"], "WorkingDir": "/bin/busybox"}, "not a directory"),
        ([], {"Cmd": ["true"], "Volumes": {"/bin/busybox": {}}}, "/bin/busybox"),
        ([], {"Cmd": ["true"], "Env": ["PATH=/bin", "A=\0"]}, "could not be started"),
        ([], {"Cmd": ["true"], "Env": ["PATH=/bin", "=a"]}, "could not be started"),
        ([], {"Cmd": ["true"], "User": "4000000000"}, "could not be started"),
        ([], {"Cmd": ["true"], "WorkingDir": "relative"}, "could not be started"),
        ([make_member("tira-data")], {"Cmd": ["true"]}, "not a directory"),
    ],
)
def test_start_failure_is_reported_as_crash(run, make_image, members, config, expected_message):
    result = run(image=make_image(*members, **config))
    assert result.exit_status == "crashed"
    assert result.files == {}
    assert expected_message in result.detail


def test_crash_preserves_exit_code_log_and_output(run):
    result = run("echo half > $outputDir/a; touch /model; exit 3")
    assert result.exit_status == "crashed"
    assert result.exit_code == 3
    assert result.files == {"a": b"half\n"}
    assert "Only $outputDir and /tmp" in result.detail


def test_missing_image_or_input_raises_engine_error(run, tmp_path):
    with pytest.raises(EngineError, match="no image"):
        run("true", image="sha256:" + "0" * 64)
    with pytest.raises(EngineError, match="cannot be mounted"):
        run("true", input_run_dir=tmp_path / "missing")


def test_image_removed_before_start_raises_image_not_found(run, job, monkeypatch):
    find_image = runner.find_image
    monkeypatch.setattr(runner, "find_image", lambda *args: find_image(*args) | {"Id": "sha256:" + "0" * 64})
    with pytest.raises(ImageNotFoundError):
        run("true")


def test_model_is_available_under_legacy_variable_and_name(sandbox, job, tmp_path):
    models = {"google-bert/bert-base-cased": job.input_dir, "someone/bert": job.train_dir}
    command = "test $HF_HUB_CACHE = $HUGGINGFACE_HUB_CACHE && cd $HF_HUB_CACHE && grep data */data.txt"
    assert sandbox.run(replace(job, command=command, models=models), tmp_path / "output.tar").log.splitlines() == [
        "models--bert-base-cased/data.txt:input data",
        "models--google-bert--bert-base-cased/data.txt:input data",
        "models--someone--bert/data.txt:train data",
    ]


@pytest.mark.parametrize(
    ("error_message", "lacks_shell", "expected_message"),
    [
        ("creating process: failed to load /bin/sh: no such file or directory: unknown", True, "^failed to load"),
        ('creating process: error finding executable "python" in PATH [/bin]', False, "^error finding"),
    ],
)
def test_image_errors_of_other_runtimes_are_recognised(error_message, lacks_shell, expected_message):
    error_message = f"OCI runtime start failed: {error_message}"
    assert exit_status.IMAGE_ERROR_PATTERN.search(error_message)
    assert bool(exit_status.MISSING_SHELL_PATTERN.search(error_message)) == lacks_shell
    assert re.search(expected_message, str(exit_status.create_start_error(error_message)))
