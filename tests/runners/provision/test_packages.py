import pytest

from blindrun_runners.errors import EngineError
from blindrun_runners.provision import packages


def test_installed_programs_cause_no_output():
    messages = []
    packages.require_programs([packages.POSTGRES, packages.BUSYBOX], on_status=messages.append)
    assert messages == []


def test_error_names_missing_programs_without_apt(monkeypatch):
    monkeypatch.setattr("platform.freedesktop_os_release", lambda: {"ID": "fedora"})
    missing_program = packages.Program("an absent server", ("blindrun-absent",), "absent")
    with pytest.raises(EngineError, match="Install an absent server, then"):
        packages.require_programs([packages.REDIS, missing_program], on_status=print)


def test_static_program_ignores_dynamically_linked_executable():
    assert packages.Program("env", ("env",), "coreutils").find()
    assert packages.StaticProgram("env", ("env",), "coreutils").find() is None


def test_failed_command_error_includes_output_tail():
    with pytest.raises(EngineError, match="It failed\nno space"):
        packages.run_command(["sh", "-c", "echo no space >&2; exit 1"], error_message="It failed")
