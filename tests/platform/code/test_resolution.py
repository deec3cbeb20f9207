"""Resolving and installing requirements, from a package index on loopback."""

import errno
import gzip
import os
import tarfile

import pytest

from blindrun.code.requirements import parse_requirements
from blindrun.code.resolution import MACHINES, resolve_requirements
from blindrun.code.runtimes import unpack_runtime
from blindrun.code.wheels import NO_INDEX, WheelDownloader, write_dependency_layer
from blindrun_runners.errors import ImageError
from blindrun_tasks.errors import InputError
from tests.support.images import HOST_ARCHITECTURE, build_tar, make_member, write_busybox_archive
from tests.support.package_index import (
    SITE_PACKAGES,
    format_metadata,
    run_package_index,
    write_files,
    write_stub_runtime,
)

MACHINE = MACHINES[HOST_ARCHITECTURE]


@pytest.fixture
def index():
    with run_package_index() as index:
        yield index


def describe_runtime(archive):
    options = {"architecture": HOST_ARCHITECTURE, "max_unpacked_bytes": 1 << 30}
    return unpack_runtime(archive, archive.parent, **options).environment


@pytest.fixture
def install(tmp_path, index):
    """A function that resolves and installs requirements, and returns the lock and the layer's files."""
    environment = describe_runtime(write_stub_runtime(tmp_path / "runtime.tar"))

    def install(text, *, index_url=index.url, max_bytes=100_000):
        downloader = WheelDownloader(index_url, tmp_path, max_bytes)
        lock = resolve_requirements(parse_requirements(text), environment, downloader)
        wheels = [(wheel.name, downloader.download(wheel)) for wheel in lock.wheels]
        write_dependency_layer(wheels, tmp_path / "layer.tar", max_bytes=max_bytes)
        with tarfile.open(tmp_path / "layer.tar") as layer:
            names = {member.name.removeprefix("opt/packages/"): member for member in layer if member.isreg()}
            return lock, {name: layer.extractfile(member).read().decode() for name, member in names.items()}

    return install


def test_wheels_and_markers_are_those_of_the_runtime(index, install):
    requires = ["preinstalled", "beta; python_version == '3.13'", "absent; python_version != '3.13'"]
    alpha_hash = index.add_wheel("alpha", requires=requires)
    index.add_wheel("preinstalled", "2.0")
    index.add_wheel("beta")
    beta_hash = index.add_wheel("beta", tag=f"cp313-cp313-manylinux_2_28_{MACHINE}")
    index.add_wheel("beta", "2.0", tag=f"cp313-cp313-manylinux_2_39_{MACHINE}")
    index.add_wheel("beta", "3.0", tag=f"cp314-cp314-manylinux_2_28_{MACHINE}")
    lock, files = install("alpha")
    assert lock.format_requirements().splitlines() == [
        f"alpha==1.0 --hash=sha256:{alpha_hash}",
        f"beta==1.0 --hash=sha256:{beta_hash}",
        "# preinstalled==1.0 is in the runtime",
    ]
    assert "manylinux_2_28" in files["lib/beta.py"]
    assert "'2.0'" in install("preinstalled>1")[1]["lib/preinstalled.py"]


def test_scripts_and_pth_files_are_installed_and_never_run(index, install, tmp_path):
    code = f"import pathlib; pathlib.Path({str(tmp_path / 'ran')!r}).touch()\n"
    files = {
        "alpha.py": code,
        "alpha.pth": code,
        "alpha-1.0.data/scripts/tool": "#!python\nprint()",
        "alpha-1.0.data/purelib/extra.py": "",
        "alpha-1.0.dist-info/entry_points.txt": "[console_scripts]\nAlpha = alpha:cli.main\n../escape = alpha:main",
    }
    index.add_wheel("alpha", files=files)
    installed = install("alpha")[1]
    assert {name for name in installed if "dist-info" not in name} == {
        *("bin/Alpha", "bin/tool", "lib/alpha.pth", "lib/alpha.py", "lib/extra.py", "lib/sitecustomize.py")
    }
    assert installed["bin/tool"].startswith("#!/usr/bin/env python3\n")
    assert not (tmp_path / "ran").exists()


def test_source_distribution_is_never_downloaded(index, install):
    index.files["alpha-1.0.tar.gz"] = gzip.compress(build_tar([make_member("alpha-1.0/setup.py", "")]))
    with pytest.raises(InputError, match=r"(?s)could not be resolved.*alpha.*no usable wheels"):
        install("alpha")
    assert index.requests == ["/simple/alpha/"]


def test_no_other_index_is_contacted(index, install, monkeypatch):
    with run_package_index() as other_index:
        other_index.add_wheel("beta")
        index.add_wheel("alpha", requires=[f"beta @ {other_index.origin}/files/beta-1.0-py3-none-any.whl"])
        monkeypatch.setenv("UV_INDEX", other_index.url)
        with pytest.raises(InputError, match="URL"):
            install("alpha")
        with pytest.raises(InputError, match="beta was not found"):
            install("beta")
        assert other_index.requests == []


def test_without_an_index_only_the_runtime_provides_packages(install):
    assert install("preinstalled>=1", index_url=NO_INDEX)[0].provided == {"preinstalled": "1.0"}
    with pytest.raises(InputError, match="BLINDRUN_PACKAGE_INDEX_URL"):
        install("alpha", index_url=NO_INDEX)


def test_runtime_packages_need_no_request(index, install):
    assert install("preinstalled>=1")[0].provided == {"preinstalled": "1.0"}
    assert index.requests == []


@pytest.mark.parametrize("source", ["variable", "file"])
def test_default_index_is_the_users_and_never_a_projects(index, install, tmp_path, monkeypatch, source):
    for name in [name for name in os.environ if name.startswith("UV_")]:
        monkeypatch.delenv(name)
    write_files(tmp_path, {"config/uv/uv.toml": f'[[index]]\nurl = "{index.url}"\ndefault = true\n'})
    for name in ("XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"):
        monkeypatch.setenv(name, str(tmp_path / "config"))
    if source == "variable":
        index.credentials = "site:password"
        monkeypatch.setenv("UV_DEFAULT_INDEX", index.url.replace("//", "//site:password@"))
    with run_package_index() as other_index:
        index.add_wheel("alpha")
        index.add_wheel("beta", requires=[f"alpha @ {other_index.origin}/files/alpha-1.0-py3-none-any.whl"])
        other_index.add_wheel("alpha", "2.0")
        for name, table in {"pyproject.toml": "tool.uv.index", "uv.toml": "index"}.items():
            write_files(tmp_path, {name: f'[[{table}]]\nurl = "{other_index.url}"\n'})
            monkeypatch.chdir(tmp_path)
            assert "'1.0'" in install("alpha", index_url="")[1]["lib/alpha.py"]
        with pytest.raises(InputError, match="URL"):
            install("beta", index_url="")
        assert other_index.requests == []


def test_index_can_be_a_directory(index, install, tmp_path):
    index.add_wheel("alpha")
    (project := tmp_path / "simple/alpha").mkdir(parents=True)
    [(name, content)] = index.files.items()
    (project / name).write_bytes(content)
    (project / "index.html").write_text(f'<a href="{name}">{name}</a>')
    assert "lib/alpha.py" in install("alpha", index_url=project.parent.as_uri())[1]


def test_index_password_is_used_and_never_shown(index, install):
    index.credentials, url = "site:pass/word", index.url.replace("//", "//site:pass%2Fword@")
    index.add_wheel("alpha")
    assert "lib/alpha.py" in install("alpha", index_url=url)[1]
    index.credentials = "site:other"
    with pytest.raises(InputError) as error:
        install("alpha", index_url=url)
    assert "word" not in str(error.value)


def test_hashes_are_verified(index, install):
    digest, name = index.add_wheel("alpha"), "alpha-1.0-py3-none-any.whl"
    with pytest.raises(InputError, match=r"hashes in requirements\.txt"):
        install(f"alpha --hash=sha256:{'0' * 64}")
    index.listed_hashes[name] = "0" * 64
    with pytest.raises(InputError, match="hash"):
        install("alpha")
    index.listed_hashes[name] = ""
    assert install(f"alpha --hash=sha256:{digest}")[0].wheels[0].sha256 == digest


@pytest.mark.parametrize(
    ("files", "max_bytes", "message"),
    [({"large": "0" * 200_000}, 100_000, "may unpack to"), ({}, 100, "exceed"), ({"../x": ""}, 100_000, "outside")],
)
def test_unsafe_or_large_wheel_is_rejected(index, install, files, max_bytes, message):
    index.add_wheel("alpha", files=files)
    with pytest.raises(InputError, match=message):
        install("alpha", max_bytes=max_bytes)


def test_full_disk_under_the_resolver_is_not_attributed_to_the_requirements(install, tmp_path, monkeypatch):
    message = "failed to write to file `cache/CACHEDIR.TAG`: No space left on device (os\n  error 28)"
    (resolver := tmp_path / "uv").write_text(f"#!/bin/sh\necho '{message}' >&2; exit 2\n")
    resolver.chmod(0o755)
    monkeypatch.setattr("uv.find_uv_bin", lambda: str(resolver))
    with pytest.raises(OSError, match="No space left") as raised:
        install("alpha")
    assert raised.value.errno == errno.ENOSPC


def test_runtime_description_follows_whiteouts_and_virtual_environments(tmp_path):
    def describe_packages(*members, config=None):
        environment = describe_runtime(write_stub_runtime(tmp_path / "runtime.tar", members, config=config))
        assert (environment.python_version, environment.glibc_minor) == ("3.13", 36)
        return {name: package.version for name, package in environment.packages.items()}

    upgraded = make_member(
        f"{SITE_PACKAGES}/preinstalled-2.0.dist-info/METADATA", format_metadata("Preinstalled", "2.0")
    )
    whiteout = make_member(f"{SITE_PACKAGES}/.wh.preinstalled-1.0.dist-info")
    assert describe_packages(upgraded, whiteout) == {"preinstalled": "2.0"}
    assert describe_packages(
        make_member("venv/bin/python", type=tarfile.SYMTYPE, linkname="/usr/local/bin/python3"),
        make_member("venv/lib/python3.13/site-packages/a-1.dist-info/METADATA", format_metadata("a", "1")),
        config={"Env": ["PATH=/venv/bin:/bin"]},
    ) == {"a": "1"}
    with pytest.raises(ImageError, match="glibc"):
        describe_packages(make_member(".wh.lib"))
    with pytest.raises(ImageError, match="has neither"):
        describe_runtime(write_busybox_archive(tmp_path / "busybox.tar"))
