"""`python -m blindrun_runners.provision` installs the system packages that the tests and benchmarks need."""

import platform
import sys
from dataclasses import replace
from functools import partial

from blindrun_runners.errors import RunnerError
from blindrun_runners.provision import conda, packages
from blindrun_runners.provision.engine_selection import find_existing_engine


def main() -> None:
    # Debian's derivatives, such as Ubuntu, package only the full browser.
    is_derivative = packages.uses_apt() and platform.freedesktop_os_release()["ID"] != "debian"
    programs = [
        packages.POSTGRES,
        packages.REDIS,
        packages.REGISTRY,
        replace(packages.CHROMIUM, package="chromium") if is_derivative else packages.CHROMIUM,
        packages.BUSYBOX,
        packages.OPENSSL,
    ]
    if not find_existing_engine(requires_isolation=True):
        programs.append(packages.DOCKER)
    if packages.uses_apt():
        programs += [packages.MMDEBSTRAP, packages.IPROUTE, packages.E2FSPROGS]
    try:
        packages.require_programs(programs, on_status=partial(print, flush=True))
    except RunnerError as error:
        sys.exit(str(error))
    conda.install_optional_programs(conda.TEST_PROGRAMS, on_status=partial(print, flush=True))


if __name__ == "__main__":
    main()
