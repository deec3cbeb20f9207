"""Optional test programs from conda-forge, installed in the virtual environment. Their tests skip without them."""

import shutil
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from blindrun_runners.errors import EngineError
from blindrun_runners.provision.packages import Program, run_command


class CondaProgram(Program):
    @property
    def prefix(self) -> Path:
        return Path(sys.prefix, "programs", self.package)

    def find(self) -> Path | None:
        installed_path = self.prefix / "bin" / self.commands[0]
        return installed_path if installed_path.exists() else super().find()

    @property
    def installation_hint(self) -> str:
        return f"put `{self.commands[0]}` on PATH, or micromamba, with which `make test` installs it"


SEAWEEDFS = CondaProgram("the SeaweedFS S3 server", ("weed",), "seaweedfs")
# Debian's package is not used, because it starts a system-wide web server.
CADDY = CondaProgram("the Caddy proxy", ("caddy",), "caddy")
COMPOSE = CondaProgram("Docker Compose", ("docker-compose",), "docker-compose")
LLAMA_SERVER = CondaProgram("the llama.cpp server", ("llama-server",), "llama.cpp")
TEST_PROGRAMS = (SEAWEEDFS, CADDY, COMPOSE, LLAMA_SERVER)


def install_optional_programs(programs: Iterable[CondaProgram], *, on_status: Callable[[str], None]) -> None:
    """Install the missing `programs` with micromamba. A failure is passed to `on_status` and raises no error."""
    for program in (program for program in programs if not program.find()):
        skip_message = f"The tests that need {program.title} will be skipped"
        if not shutil.which("micromamba"):
            on_status(f"{skip_message}: {program.installation_hint}.")
            continue
        on_status(f"Installing {program.package} from conda-forge into {program.prefix}")
        command = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(program.prefix)]
        try:
            run_command(
                [*command, "--override-channels", "--channel=conda-forge", program.package],
                error_message=f"{skip_message}.",
            )
        except EngineError as error:
            on_status(str(error))
