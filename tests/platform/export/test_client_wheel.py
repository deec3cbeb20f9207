import ast
import io
import json
import os
import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution, packages_distributions
from pathlib import Path
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from blindrun.export.client_wheel import PACKAGES, PROJECT_FILE, build_wheel
from blindrun.services import tokens
from blindrun_tasks.sources.baselines import shipped

CLIENT_PROJECT = tomllib.loads(PROJECT_FILE.read_text())["project"]


def list_wheel_imports():
    """Return the wheel's modules, and the names that they import at any level."""
    modules, imported_names = set(), set()
    with ZipFile(io.BytesIO(build_wheel())) as wheel:
        for path in (name for name in wheel.namelist() if name.endswith(".py")):
            modules.add(path.removesuffix(".py").removesuffix("/__init__").replace("/", "."))
            for node in ast.walk(ast.parse(wheel.read(path))):
                if isinstance(node, ast.Import):
                    imported_names |= {alias.name for alias in node.names}
                elif isinstance(node, ast.ImportFrom):
                    imported_names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return modules, imported_names


def link_distributions(requirements, site_packages, extras=()):
    """Link the installed distributions that `requirements` resolve to into `site_packages`, in place of a download."""
    for requirement in map(Requirement, requirements):
        if requirement.marker and not any(requirement.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            continue
        installed = distribution(requirement.name)
        for name in {path.parts[0] for path in installed.files} - {"..", "__pycache__"}:
            if not (site_packages / name).exists():
                (site_packages / name).symlink_to(installed.locate_file(name))
        link_distributions(installed.requires or [], site_packages, requirement.extras)


def test_client_project_matches_main_project(pytestconfig):
    main_project = tomllib.loads(pytestconfig.inipath.read_text())["project"]
    assert set(CLIENT_PROJECT["dependencies"]) - set(main_project["dependencies"]) == set()
    assert CLIENT_PROJECT["requires-python"] == main_project["requires-python"]
    assert CLIENT_PROJECT["scripts"] == {"blindrun": main_project["scripts"]["blindrun"]}


def test_dependencies_equal_third_party_imports():
    top_level_names = {name.partition(".")[0] for name in list_wheel_imports()[1]}
    distributions = packages_distributions()
    third_party_names = top_level_names - sys.stdlib_module_names - set(PACKAGES)
    imported = {canonicalize_name(distributions[name][0]) for name in third_party_names}
    assert imported == {Requirement(dependency).name for dependency in CLIENT_PROJECT["dependencies"]}


def test_wheel_imports_no_excluded_module():
    modules, imported_names = list_wheel_imports()
    roots = [Path(sys.modules[package].__file__).parent for package in PACKAGES]
    all_modules = {
        ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")
        for root in roots
        for path in root.rglob("*.py")
    }
    missing_modules = (imported_names & all_modules) - modules
    # cli/__init__.py imports this package only if it is installed.
    assert {".".join(name.split(".")[:3]) for name in missing_modules} == {"blindrun.cli.site"}


def test_build_is_reproducible():
    assert build_wheel.__wrapped__() == build_wheel()


def test_other_wheel_name_is_not_found(client, db):
    assert client.get("/client/blindrun-0-py3-none-any.whl").status_code == 404


@pytest.mark.django_db(transaction=True)
def test_wheel_from_token_page_works_without_django(client, scenario, live_server, settings, tmp_path):
    settings.SITE_URL = live_server.url
    client.force_login(scenario.owner)
    wheel_url = re.search(r"pip install (\S+)", client.get("/account/tokens/").text)[1]
    assert wheel_url == f"{live_server.url}/client/blindrun-{distribution('blindrun').version}-py3-none-any.whl"
    venv.create(prefix := tmp_path / "venv", symlinks=True)
    link_distributions(CLIENT_PROJECT["dependencies"], Path(sysconfig.get_path("purelib", "venv", {"base": prefix})))
    environment = {"HOME": str(tmp_path), "PYTHONWARNINGS": os.environ["PYTHONWARNINGS"]}

    def run_program(*argv):
        process = subprocess.run(argv, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout

    # Without an index, pip fails unless the linked distributions satisfy the wheel's metadata.
    pip = Path(distribution("pip").locate_file("pip"))
    run_program(prefix / "bin/python", pip, "install", "--no-index", "--no-compile", wheel_url)
    run_program(prefix / "bin/python", "-c", "from importlib.util import find_spec; assert not find_spec('django')")
    blindrun = prefix / "bin/blindrun"
    assert re.findall(r"^  (submit|serve) ", run_program(blindrun, "--help"), re.MULTILINE) == ["submit"]
    run_program(blindrun, "prepare", "sample", "-o", "bundle")
    assert "1.0000" in run_program(blindrun, "score", "bundle", "bundle/splits/test/truth.jsonl")
    environment |= {
        "BLINDRUN_URL": live_server.url,
        "BLINDRUN_TOKEN": tokens.create_token(scenario.owner, name="wheel"),
    }
    assert (
        json.loads(run_program(blindrun, "task", "show", scenario.task.slug, "--json"))["title"] == scenario.task.title
    )


def test_wheel_omits_shipped_predictions():
    assert any(shipped.ARCHIVE_DIRECTORY.glob("*.tar.xz"))
    with ZipFile(io.BytesIO(build_wheel())) as wheel:
        assert [name for name in wheel.namelist() if name.endswith(".tar.xz")] == []
