"""The steps of `blindrun demo`. Each skips what an earlier start has done, so an interrupted demo resumes."""

import fcntl
import os
from contextlib import ExitStack
from pathlib import Path

from rich.console import Console

from blindrun.core.home import create_home
from blindrun.operations.bootstrap import migrate_database, register_local_workers, start_django
from blindrun.server.supervisor import Supervisor, create_listener
from blindrun.services.images.baseline_images import CACHE_DIRECTORY_NAME, build_baseline_archive
from blindrun_runners.engine import docker_api
from blindrun_runners.errors import RunnerError
from blindrun_runners.provision.engine_selection import ensure_engine
from blindrun_tasks.sources.demo import get_demo_writers

INHERITED_SETTINGS = {"BLINDRUN_BASE_IMAGE", "BLINDRUN_PACKAGE_INDEX_URL"}

console = Console(markup=False, highlight=False, soft_wrap=True)


def run_demo(home: Path, port: int, data_directory: Path | None) -> None:
    try:
        with ExitStack() as stack:
            _run_steps(stack, create_home(home), port, data_directory)
    except KeyboardInterrupt:
        console.print("\nStopped. Start it again to resume.")


def _run_steps(stack: ExitStack, home: Path, port: int, data_directory: Path | None) -> None:
    bundles = get_demo_writers(data_directory)
    try:
        fcntl.flock(stack.enter_context((home / "demo.lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise RunnerError(f"A demo is already running in {home}.") from None
    listener = stack.enter_context(create_listener("127.0.0.1", port))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"

    console.print("[1/4] Docker engine", style="bold")
    original_host = os.environ.get("DOCKER_HOST")
    docker_host = os.environ["DOCKER_HOST"] = stack.enter_context(
        ensure_engine(home, requires_isolation=False, on_status=console.print)
    )
    # The demo must never write to a real site's database or bucket because that site's variables are set.
    for name in {name for name in os.environ if name.startswith("BLINDRUN_")} - INHERITED_SETTINGS:
        del os.environ[name]
    start_django(home, SITE_URL=url, ARCHITECTURE=docker_api.get_architecture(docker_api.connect(docker_host)))
    from blindrun.demo import content

    console.print("[2/4] Site and tasks", style="bold")
    migrate_database()
    register_local_workers()
    organiser, passwords = content.create_accounts(home)
    supervisor = stack.enter_context(Supervisor(home / "logs"))
    supervisor.start_site(listener)
    supervisor.start_child("worker", "--own-images-only")
    supervisor.start_child("worker", "--own-images-only", "--evaluator")
    tasks = content.create_tasks(organiser, bundles, on_status=console.print)

    console.print("[3/4] Baseline image", style="bold")
    archive = build_baseline_archive(docker_host, home / CACHE_DIRECTORY_NAME, on_status=console.print)

    console.print(f"[4/4] Baselines, in containers. Follow them at {url}/", style="bold")
    content.run_baselines(
        organiser, tasks, archive, on_status=console.print, on_poll=supervisor.restart_exited_children
    )
    content.wait_for_precomputed(tasks, on_status=console.print, on_poll=supervisor.restart_exited_children)

    console.print(f"\nBlindrun is ready at {url}/", style="bold green")
    for task in tasks:
        console.print(f"  {task.title}: {url}{task.get_absolute_url()}leaderboard/")
    for email, password in passwords.items():
        console.print(f"  Sign in as {email} with the password {password}")
    if docker_host != original_host:
        console.print(f"  To build and submit images with its Docker engine: export DOCKER_HOST={docker_host}")
    console.print("Ctrl-C stops it.")
    supervisor.supervise_forever()
