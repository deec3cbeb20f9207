"""The checks of `blindrun doctor` on a site's machine."""

import os
from collections.abc import Iterator
from functools import partial

from django.conf import settings
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.core.mail import mailers

from blindrun.models import ResourceClass, Run, User
from blindrun.operations.bootstrap import require_migrated
from blindrun.operations.checks import CheckResult, CheckWarning, fetch_status_code, probe_disk, run_check
from blindrun.operations.health import PROBES
from blindrun.operations.production_checks import find_unsafe_settings
from blindrun.services.runs.queue import CLAIMABLE
from blindrun.services.runs.resources import get_online_workers, get_served_classes
from blindrun.storage import blobs
from blindrun.storage.blob_references import get_required_digests, is_storage_foreign
from blindrun.storage.cleanup import FOREIGN_STORAGE_MESSAGE
from blindrun_runners.errors import RunnerError


def run_site_checks() -> Iterator[CheckResult]:
    yield run_check("settings", _check_settings)
    yield (database := run_check("database", require_migrated))
    yield run_check("broker", PROBES["broker"])
    yield (storage := run_check("storage", _check_storage))
    yield run_check("disk", partial(probe_disk, settings.HOME))
    yield run_check("address", _check_site_url)
    if settings.REGISTRY_URL:
        for check, name in (("registry", "REGISTRY_URL"), ("registry inside", "REGISTRY_INTERNAL_URL")):
            yield run_check(check, partial(_check_registry, name))
    yield run_check("mail", _check_mail)
    if database.verdict == "ok":
        yield run_check("site worker", PROBES["site_worker"])
        yield run_check("workers", _check_workers)
        yield run_check("admin", _check_admin)
        if storage.verdict == "ok":
            yield run_check("stored files", _check_stored_files)


def _check_settings() -> str:
    if not settings.PRODUCTION:
        raise CheckWarning(
            "This site is not in production. Before untrusted users can reach it, set an https:// BLINDRUN_SITE_URL."
        )
    if problems := list(find_unsafe_settings()):
        raise RunnerError(" ".join(problems))
    return "safe for production"


def _check_storage() -> None:
    PROBES["storage"]()
    name, content = f"doctor-{os.getpid()}", os.urandom(16)
    try:
        default_storage.save(name, ContentFile(content))
        with default_storage.open(name) as file:
            is_intact = file.read() == content
        default_storage.delete(name)
    except OSError as error:
        raise RunnerError(f"{error}. The site needs permission to list, read, write and delete files.") from error
    if not is_intact:
        raise RunnerError("A test file was read back with different content. Use another disk or S3 server.")


def _check_site_url() -> str:
    url = f"{settings.SITE_URL}/health/live"
    if (status := fetch_status_code(url, "BLINDRUN_SITE_URL")) != 200:
        raise RunnerError(
            f"{url} returned status {status}; expected 200. Check that the site runs, its proxy, and BLINDRUN_SITE_URL."
        )
    return settings.SITE_URL


def _check_registry(setting: str) -> None:
    url = f"{getattr(settings, setting)}/v2/"
    if (status := fetch_status_code(url, f"BLINDRUN_{setting}")) != 401:
        raise RunnerError(f"{url} returned status {status}; expected 401 (token required). See docs/settings.md.")


def _check_mail() -> None:
    if not settings.HAS_EMAIL_URL:
        raise CheckWarning(
            f"E-mails are only written to {settings.HOME / 'mail'}. Set BLINDRUN_EMAIL_URL to send them."
        )
    try:
        with mailers.default:
            pass
    except OSError as error:
        raise RunnerError(f"The mail server cannot be used ({error}). Check BLINDRUN_EMAIL_URL.") from error


def _check_workers() -> str:
    queued_classes = Run.objects.filter(CLAIMABLE).order_by().values_list("resource_class", flat=True).distinct()
    if unserved := sorted(set(queued_classes) - get_served_classes(ResourceClass.objects.all())):
        raise RunnerError(
            f"Runs are queued, but no worker serves {', '.join(unserved)}. Start one with enough resources."
        )
    online = list(get_online_workers())
    if Run.objects.filter(state="scoring", awaits_evaluator=True).exists() and not any(
        worker.is_evaluator for worker in online
    ):
        raise RunnerError("Runs are waiting for an evaluator. Start `blindrun worker --evaluator`.")
    if not online:
        raise CheckWarning("No worker is online. Start `blindrun worker`.")
    return f"{len(online)} online"


def _check_admin() -> None:
    if not User.objects.filter(is_admin=True).exists():
        raise CheckWarning("There is no admin. Run `blindrun manage createsuperuser`.")


def _check_stored_files() -> str:
    required = get_required_digests()
    if missing := required - blobs.list_digests():
        hint = "Check --home and the bucket, or copy them from a backup's files/."
        raise RunnerError(f"{len(missing)} of {len(required)} are missing, such as {min(missing)}. {hint}")
    if is_storage_foreign():
        raise RunnerError(FOREIGN_STORAGE_MESSAGE)
    return f"all {len(required)} are present"
