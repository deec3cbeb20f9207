"""Run the soak test: start the deployment, send submissions and inject faults, check, and print a summary."""

import itertools
import signal
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

from tests.soak import resource_leaks, summary
from tests.soak.deployment import Deployment
from tests.soak.faults import list_faults
from tests.soak.invariants import DatabaseSnapshot
from tests.soak.machines import create_machines
from tests.soak.participants import Participant
from tests.soak.schedule import plan_schedule
from tests.soak.storage_invariants import GARBAGE_COLLECTION_SCRIPT, StorageSnapshot, check_registry_charges
from tests.soak.submissions import Kind
from tests.soak.systems import DownloadGate, GatedPackageIndex
from tests.support.package_index import run_package_index

MAX_ACTIVE_SUBMISSIONS, MAX_CONCURRENT_FAULTS = 10, 3
PROGRESS_INTERVAL = 25
# With fewer runs, the faults can keep a healthy worker from delivering any output.
MIN_RUNS_FOR_EVERY_WORKER = 100


class SoakRunner:
    def __init__(self, deployment, steps):
        self.started_at = time.monotonic()
        self.deployment, self.steps = deployment, steps
        self.plans = [plan for step in steps for plan in step.plan.lineage]
        self.api_results, self.injected_faults, self.violations = {}, [], []
        self._ended_steps = itertools.count(1)

    def start_deployment(self):
        deployment = self.deployment
        for step in self.steps:
            if step.plan.kind == Kind.REQUIREMENTS:
                deployment.package_index.add_requirement(step.plan)
            if step.target_kind == Kind.REQUIREMENTS:
                deployment.package_index.gates[step.plan.package] = DownloadGate()
        deployment.start()
        self.participants = [
            Participant(email, token, deployment.local.directory / email)
            for email, token in deployment.user_tokens.items()
        ]

    def print_progress(self, text):
        print(f"{time.monotonic() - self.started_at:5.0f} s  {text}\n", end="")

    def run_steps(self):
        submission_slots, fault_slots = (
            threading.Semaphore(MAX_ACTIVE_SUBMISSIONS),
            threading.Semaphore(MAX_CONCURRENT_FAULTS),
        )
        with ThreadPoolExecutor(MAX_ACTIVE_SUBMISSIONS + MAX_CONCURRENT_FAULTS) as pool:
            for step in self.steps:
                # First, so that a fault starts together with the submission that it targets.
                submission_slots.acquire()
                for fault, rng in step.faults:
                    fault_slots.acquire()
                    pool.submit(self._call_in_slot, fault_slots, self._inject_fault, fault, rng, step.plan)
                pool.submit(self._call_in_slot, submission_slots, self._complete_submission, step.plan)
                if self._find_dead_services() or self.violations:
                    break
        self.violations += self._find_dead_services()

    def check_invariants(self):
        deployment, self.snapshot = self.deployment, DatabaseSnapshot()
        self.violations += self.snapshot.find_violations(self.plans, self.api_results)
        idle_workers = {worker.name for worker in deployment.workers} - set(self.snapshot.count_outputs())
        if idle_workers and len(self.snapshot.all_runs) >= MIN_RUNS_FOR_EVERY_WORKER:
            self.violations.append(f"{idle_workers} never delivered an output")
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda worker: worker.stop(), deployment.workers))
        for worker in deployment.workers:
            if worker.process.returncode:
                self.violations.append(f"{worker.name} did not stop cleanly: {worker.read_new_output()[-1000:]}")
        self.violations += resource_leaks.report_leaks(lambda: resource_leaks.find_run_resources(deployment))
        deployment.site.stop()
        self._check_storage()
        for service in deployment.backends:
            # SeaweedFS delays a graceful exit by 10 s.
            service.stop(signal.SIGKILL if service in deployment.blob_store.services else signal.SIGINT)
        self.violations += resource_leaks.report_leaks(lambda: resource_leaks.find_processes(deployment))

    def _check_storage(self):
        self.violations += check_registry_charges(self.participants)
        self.storage_before = StorageSnapshot(self.deployment.blob_store)
        self.violations += self.storage_before.find_violations(allows_orphans=True)
        self.deployment.run_in_site_shell(GARBAGE_COLLECTION_SCRIPT)
        self.storage_after = StorageSnapshot(self.deployment.blob_store)
        messages = self.storage_after.find_violations(allows_orphans=False)
        self.violations += (f"after garbage collection, {message}" for message in messages)

    def _call_in_slot(self, semaphore, function, *arguments):
        """Call `function`, record its error as a violation, and release the acquired `semaphore`."""
        try:
            function(*arguments)
        except Exception as error:
            self.violations.append(f"{type(error).__name__}: {error}")
            self.print_progress(traceback.format_exc())
        finally:
            semaphore.release()

    def _complete_submission(self, plan):
        self.api_results.update(self.participants[plan.team_index].complete_submission(plan))
        if (ended_count := next(self._ended_steps)) % PROGRESS_INTERVAL == 0:
            self.print_progress(f"{ended_count} of {len(self.steps)} steps have ended")

    def _inject_fault(self, fault, rng, plan):
        self.print_progress(name := fault.__name__.replace("_", " "))
        fault(self.deployment, rng, plan)
        self.injected_faults.append(name)

    def _find_dead_services(self):
        dead = [service for service in self.deployment.services if service.has_died()]
        return [f"{service.name} exited unexpectedly: {service.read_new_output()[-2000:]}" for service in dead]


def run_soak(root, options):
    """Run the soak test in the directory `root` with the command line's `options`, and return the exit status."""
    faults = list_faults(options.storage, options.omit)
    steps = plan_schedule(faults, run_count=options.runs, round_count=options.rounds, seed=options.seed)
    machines = create_machines(root)
    with run_package_index(GatedPackageIndex) as package_index:
        runner = SoakRunner(Deployment(machines, options.storage, package_index), steps)
        runner.start_deployment()
        runner.print_progress(
            f"Sending {len(runner.plans)} submissions, with seed {options.seed} and the storage {options.storage}"
        )
        runner.run_steps()
        runner.print_progress("Checking the invariants")
        runner.check_invariants()
    summary.print_summary(runner)
    return 1 if runner.violations else 0
