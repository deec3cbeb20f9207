"""The steps of `blindrun submit`: check admission, then upload code or push and register, or register and upload.

Every step is idempotent, so the same command resumes an interrupted submission.
"""

import math
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from blindrun.client.api_client import ApiClient, SiteError, get_task_path, retry_until_timeout
from blindrun.client.artifacts import Artifact, create_predictions_artifact, detect_kind
from blindrun.client.images import ImageResolver, delete_saved_images
from blindrun.client.journal import Journal, open_journal
from blindrun.client.polling import follow_submission, get_submission
from blindrun.client.registry import ARCHIVE_FALLBACK_NOTICE, TeamRepository
from blindrun.client.team_models import find_model
from blindrun.client.terminal import format_datetime, print_status, show_progress, strip_control_characters
from blindrun.client.uploads import upload_in_parts
from blindrun.core.errors import ErrorCode
from blindrun.core.schemas.images import ImageOut
from blindrun.core.schemas.submission_details import (
    MAX_DESCRIPTION_CHARACTERS,
    SubmissionDetailsIn,
    SubmissionDetailsOut,
)
from blindrun.core.schemas.submissions import AdmissionOut, ImageSubmissionIn, SubmissionOut
from blindrun.core.schemas.tasks import PhaseOut, TaskOut
from blindrun_runners.cache.team_models import TEAM_MODEL_PREFIX
from blindrun_tasks.errors import InputError

# Values of the API field `status`.
NON_RESUMABLE_STATUSES = ("cancelled", "upload missed", "invalid image", "build failed")


@dataclass
class SubmissionRequest:
    """The arguments of `blindrun submit`. `source` is a path, an image's name or a registry reference."""

    slug: str
    source: str
    command: str = ""
    name: str = ""
    phase: str = ""
    build_args: Sequence[str] = ()
    resources: str = ""
    models: Sequence[str] = ()
    parent: int | None = None
    training: bool = False
    track: str = ""
    endpoint: str = ""
    is_code: bool = False
    runtime: str = ""
    git_ref: str = ""
    details: dict[str, str] = field(default_factory=dict)  # the fields of `SubmissionDetailsIn` that are set

    def get_run_options(self) -> dict[str, Any]:
        """Return the run options that are set, normalised, by their names in `ImageSubmissionIn`."""
        options = {
            "resources": self.resources.strip(),
            "models": sorted({name.strip() for name in self.models}),
            "endpoint": self.endpoint.strip().lower(),
            "parent": self.parent,
            "training": self.training,
            "runtime": self.runtime.strip(),
        }
        return {name: value for name, value in options.items() if value}

    def get_track_option(self) -> dict[str, Any]:
        """Return `track` by its name in the API, or nothing if it is not set."""
        return {"track": track} if (track := self.track.strip()) else {}


def create_submission(client: ApiClient, request: SubmissionRequest, *, wait: bool) -> SubmissionOut:
    """Create or resume the submission of `request`. With `wait`, follow it until it ends."""
    task = client.get(get_task_path(request.slug), TaskOut)
    phase_id = client.get(f"{get_task_path(request.slug)}/admission", AdmissionOut, phase=request.phase).phase
    phase = next(phase for phase in task.phases if phase.id == phase_id)
    source = Path(request.source).resolve() if Path(request.source).exists() else request.source
    arguments = client.url, task.team, request.slug, request.phase, source, request.command, request.name
    with open_journal(*arguments, request.get_run_options() | request.get_track_option()) as journal:
        submission = _Submitter(client, request, task, phase, journal).submit_or_resume()
        if wait:
            submission = follow_submission(client, submission.id, partial(print_status, end=""))
        journal.finish()
    return submission


@dataclass
class _Submitter:
    client: ApiClient
    request: SubmissionRequest
    task: TaskOut
    phase: PhaseOut
    journal: Journal

    def __post_init__(self) -> None:
        self.task_path = get_task_path(self.request.slug)
        accepts = "image" if self.request.training else self.phase.accepts
        request, max_bytes = self.request, self.task.limits.output_bytes
        is_code = request.is_code or request.runtime or request.git_ref
        self.kind = "code" if is_code else detect_kind(request.source, accepts, max_bytes)

    def submit_or_resume(self) -> SubmissionOut:
        admission = self._get_admission(idempotency_key=self.journal.key)
        previous = get_submission(self.client, admission.submission) if admission.submission else None
        if previous and previous.status in NON_RESUMABLE_STATUSES:
            previous = None
            self.journal.finish()
        if not (previous or admission.admitted or admission.second_tries):
            raise SiteError(admission.reason)
        if not previous:
            self._check_options()
        # Do not push if an upload is being resumed, or for a resubmission, which needs the identical archive.
        allow_push = not (admission.second_tries or (previous and previous.upload_due_at))
        preferred_digests = [self.journal.sha256, *admission.second_tries]
        artifact = self._resolve_artifact(preferred_digests, allow_push=allow_push)
        try:
            return self._send_artifact(artifact, previous)
        except SiteError as error:
            if not (artifact.is_pushed and error.code == ErrorCode.REGISTRY_UNAVAILABLE):
                raise
            print_status(f"{error} {ARCHIVE_FALLBACK_NOTICE}")
            return self._send_artifact(self._resolve_artifact(preferred_digests, allow_push=False), None)

    def _send_artifact(self, artifact: Artifact, previous: SubmissionOut | None) -> SubmissionOut:
        """Register and upload `artifact`. Resume the submission `previous` instead if it has the same digest."""
        if previous and artifact.sha256 in (previous.sha256, self.journal.sha256):
            print_status(f"Resuming submission {previous.id}.")
            submission = previous
        else:
            if previous and previous.upload_due_at:
                hint = f"`blindrun runs {self.request.slug} --cancel {previous.id}` frees its run."
                print_status(f"The image has changed since submission {previous.id} was interrupted. {hint}")
            submission = self._register_artifact(artifact)
        if artifact.path and self.kind == "image":
            self._upload_archive(artifact, artifact.path)
        delete_saved_images(self.journal.directory)
        return get_submission(self.client, submission.id)

    def _get_admission(self, **params: Any) -> AdmissionOut:
        kind = "image" if self.kind == "code" else self.kind
        params |= {"phase": self.phase.id, "kind": "training" if self.request.training else kind}
        params["track"] = self.request.track.strip()
        return retry_until_timeout(lambda: self.client.get(f"{self.task_path}/admission", AdmissionOut, **params))

    def _check_options(self) -> None:
        """Reject invalid run options early. The site checks them too, but only after the build and the push."""
        request, options = self.request, self.request.get_run_options()
        if (length := len(request.details.get("description", "").strip())) > MAX_DESCRIPTION_CHARACTERS:
            raise InputError(
                f"--description can have at most {MAX_DESCRIPTION_CHARACTERS:,} characters; got {length:,}."
            )
        if self.kind == "predictions" and (options or request.command or request.build_args):
            raise InputError(f"{request.source} counts as predictions, which take no option for building or running.")
        if self.kind == "code" and request.build_args:
            raise InputError(f"{request.source} counts as code, and --build-arg is valid only with a Dockerfile.")
        if self.kind == "code" and not self.task.max_code_bytes:
            raise InputError("This site's version accepts no code. Submit a Docker image.")
        if request.get_track_option():
            track_names = {track.name.casefold(): track.name for track in self.task.tracks}
            name = request.track.strip()
            _require_offered("track", track_names.get(name.casefold(), name), list(track_names.values()))
        if "resources" in options:
            class_names = [resource_class.name for resource_class in self.task.resource_classes]
            _require_offered("resource class", options["resources"], class_names)
        if "endpoint" in options:
            _require_offered("endpoint", options["endpoint"], [endpoint.name for endpoint in self.task.endpoints])
        for model in options.get("models", []):
            if model.startswith(TEAM_MODEL_PREFIX) and model not in self.task.allowed_models:
                find_model(self.client, request.slug, model)
            else:
                _require_offered("model", model, list(self.task.allowed_models))
        if request.parent and get_submission(self.client, request.parent).task != request.slug:
            raise InputError(f"Submission {request.parent} belongs to another task, so it cannot be the parent.")

    def _get_repository(self, *, allow_push: bool) -> TeamRepository | None:
        if not self.task.repository:
            return None
        closes_at = (self.phase.yours or self.phase).closes_at
        # A submission that is admitted after the deadline has no deadline to meet.
        deadline = closes_at.timestamp() if closes_at and closes_at.timestamp() > time.time() else math.inf
        return TeamRepository(self.client, self.task.repository, deadline, allow_push)

    def _resolve_artifact(self, preferred_digests: list[str], *, allow_push: bool) -> Artifact:
        """Return the request's artifact. Among stored archives of an image, prefer those in `preferred_digests`."""

        def find_stored_archive(image_id: str) -> Artifact | None:
            path = f"{self.task_path}/images"
            images = retry_until_timeout(lambda: self.client.get_list(path, ImageOut, image_id=image_id))
            image = max(images, key=lambda image: image.sha256 in preferred_digests, default=None)
            return Artifact(image.sha256, image.size, None, image.has_default_command) if image else None

        request, directory = self.request, self.journal.directory
        if self.kind == "predictions":
            return create_predictions_artifact(Path(request.source), directory, self.task.limits.output_bytes)
        if self.kind == "code":
            return self._upload_code()
        resolver = ImageResolver(self.task, directory, find_stored_archive, self._get_repository(allow_push=allow_push))
        artifact = resolver.resolve_source(request.source, request.build_args)
        if not (request.command.strip() or artifact.has_default_command):
            raise InputError("This image has no ENTRYPOINT or CMD of its own, so give --command.")
        return artifact

    def _upload_code(self) -> Artifact:
        from blindrun.client.code import open_code, upload_code
        from blindrun.code.archives import NO_COMMAND_MESSAGE

        with open_code(self.request.source, self.request.git_ref, max_bytes=self.task.max_code_bytes) as code:
            code.read_requirements()  # reject an invalid file before the upload
            if not (self.request.command.strip() or code.find_main_script()):
                raise InputError(f"{NO_COMMAND_MESSAGE} Give --command.")
            return Artifact(upload_code(self.client, self.task_path, code).sha256)

    def _register_artifact(self, artifact: Artifact) -> SubmissionOut:
        if self.kind != "code":  # which is uploaded already, and whose image has no digest yet
            admission = self._get_admission(sha256=artifact.sha256, size=artifact.size or None)
            if not admission.admitted:
                raise SiteError(admission.reason)
        # A request of an interrupted command may still be in flight, so the same digest keeps its idempotency key.
        if self.journal.sha256 != artifact.sha256:
            self.journal.begin(artifact.sha256)
        try:
            with show_progress(f"The site is fetching {artifact.reference}") if artifact.reference else nullcontext():
                submission = retry_until_timeout(lambda: self._post_submission(artifact))
        except SiteError as error:
            if 400 <= error.status < 500 and error.status != 429:  # after 429, an earlier request may have succeeded
                self.journal.finish()
            raise SiteError(f"{artifact.error_prefix}{error}", error.status, error.code) from None
        late_notice = " It is late, so it will not be ranked." if submission.late else ""
        timestamp = format_datetime(submission.entered_at)
        print_status(f"Submission {submission.id} is registered in “{submission.phase}” at {timestamp}.{late_notice}")
        if submission.upload_due_at:
            deadline = format_datetime(submission.upload_due_at)
            print_status(f"Its upload is due by {deadline}. If it is interrupted, run the same command again.")
        elif self.kind == "image" and not artifact.reference:
            print_status("The site has this image already.")
        return submission

    def _post_submission(self, artifact: Artifact) -> SubmissionOut:
        request = self.request
        fields: dict[str, Any] = {"phase": self.phase.id, "name": request.name, "idempotency_key": self.journal.key}
        fields |= request.get_track_option() | request.details
        if self.kind == "predictions" and (file := artifact.path):
            path = f"{self.task_path}/predictions"
            description = fields.pop("description", "")  # it can be too long for a URL
            submission = self.client.upload_file("POST", path, SubmissionOut, file, filename=file.name, **fields)
            if description:
                details = SubmissionDetailsIn.model_construct(description=description)
                self.client.send_request("PATCH", f"submissions/{submission.id}/details", SubmissionDetailsOut, details)
            return submission
        if self.kind == "code":
            fields["code"] = artifact.sha256
        elif artifact.reference:
            fields["reference"] = artifact.reference
        else:
            fields |= {"sha256": artifact.sha256, "size": artifact.size}
        body = ImageSubmissionIn.model_construct(command=request.command, **fields, **request.get_run_options())
        return self.client.send_request("POST", f"{self.task_path}/submissions", SubmissionOut, body)

    def _upload_archive(self, artifact: Artifact, file: Path) -> None:
        path = f"{self.task_path}/images/{artifact.sha256}"
        upload_in_parts(self.client, path, file, size=artifact.size, description="Uploading the image")


def _require_offered(noun: str, name: str, offered_names: list[str]) -> None:
    if name not in offered_names:
        message = f"This task offers no {noun} {name!r}. It has: {', '.join(offered_names) or 'none'}."
        raise InputError(strip_control_characters(message))
