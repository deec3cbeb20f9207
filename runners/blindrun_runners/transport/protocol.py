"""The request and response schemas of the worker API."""

from typing import Annotated

from pydantic import BaseModel, Field

from blindrun_runners.endpoint import EndpointAccess
from blindrun_runners.job import ExitStatus, SandboxLimits, is_team_revision

EVALUATOR_CLASS = "evaluator"
MAX_LISTED_DIGESTS = 5000

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Version = Annotated[str, Field(pattern=r"^[0-9]{1,9}(\.[0-9]{1,9}){0,4}$")]


class GpuProperties(BaseModel, frozen=True):
    """A GPU and its driver, as the worker reports them."""

    model: str = Field(pattern=r"^[ -~]{1,96}$")
    memory_mb: int | None = Field(ge=0, description="Null if the driver does not report it.")
    compute_capability: Version
    driver_version: Version
    cuda_version: Version = Field(description="The newest CUDA version that the driver supports.")

    def __str__(self) -> str:
        memory = f"{self.memory_mb:,} MB, " if self.memory_mb else ""
        return (
            f"{self.model} ({memory}compute capability {self.compute_capability}, "
            f"driver {self.driver_version}, CUDA up to {self.cuda_version})"
        )


class WorkerCapabilities(BaseModel):
    """A worker's hardware and resource classes. With no `resource_classes`, it serves every class that fits."""

    resource_classes: list[Annotated[str, Field(pattern=r"^[a-z0-9-]{1,40}$")]] = Field(max_length=50)
    architecture: str = Field(pattern=r"^[a-z0-9_]{1,20}$")
    cpus: int = 0
    memory_mb: int = 0
    gpus: int = 0
    free_gpus: int = 0
    gpu_types: list[GpuProperties] = Field(default=[], max_length=64)  # distinct; 0.1.0 workers send none
    slots: int = 1
    supports_evaluator_options: bool = False  # an evaluator's models and `is_jackknife`; 0.1.0 workers ignore both
    supports_endpoints: bool = False  # a 0.1.0 worker would start such a run without its endpoint
    supports_disk_output: bool = False  # `is_output_on_disk`; a 0.1.0 worker holds every output in memory
    supports_team_models: bool = False  # a 0.1.0 worker rejects an assignment that mounts one


class SystemFiles(BaseModel):
    """The digests of the inputs of a participant's software."""

    inputs: Digest | None
    train: Digest
    parent_output: Digest | None = None


class EvaluatorFiles(BaseModel):
    """The digests of the inputs of an organiser's evaluator."""

    convention: str
    truth: Digest
    predictions: Digest
    program: Digest | None


class Assignment(BaseModel):
    """A lease on one attempt at a run. The worker may download only the files in `digests`."""

    run: int
    attempt: int
    heartbeat_s: float
    image: Digest
    image_id: str = ""
    image_parts: list[Digest] = []
    dependency_layer: Digest | None = None  # among the parts of an image that the site built from code
    max_unpacked_image_bytes: int
    files: SystemFiles | EvaluatorFiles
    command: str
    limits: SandboxLimits
    gpus: int = 0
    # By name, the commit of a hub model or the digest of a team's model.
    models: dict[str, Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")] | Digest] = {}
    is_confidential: bool = False
    is_jackknife: bool = False  # `files.predictions` also holds the plan of the evaluator's subsets
    endpoint: EndpointAccess | None = None
    is_output_on_disk: bool = False

    @property
    def digests(self) -> set[str]:
        return {
            self.image,
            *self.image_parts,
            *filter(is_team_revision, self.models.values()),
            *self.files.model_dump(exclude={"convention"}, exclude_none=True).values(),
        }

    @property
    def path(self) -> str:
        return f"runs/{self.run}/attempts/{self.attempt}"


class EndpointCheck(BaseModel):
    """A request to check the endpoint `name`, which is down, without starting a run."""

    name: str
    access: EndpointAccess


class EndpointCheckReport(BaseModel):
    name: str = Field(pattern=r"^[a-z0-9.-]{1,40}$")
    error: str = Field(description="Empty if the check passed.")


class Claim(BaseModel, hide_input_in_errors=True):  # it can hold an endpoint's key
    """The response to a claim: an assignment, or else the resource classes whose queues the worker should listen to."""

    assignment: Assignment | None = None
    resource_classes: list[str] = []
    endpoint_check: EndpointCheck | None = None


class DigestList(BaseModel):
    digests: list[Digest] = Field(max_length=MAX_LISTED_DIGESTS)


class Heartbeat(BaseModel):
    log: str | None = None


class AttemptReport(BaseModel):
    """The result of an attempt. `ending` is the exit status of the container."""

    ending: ExitStatus
    exit_code: int | None = None
    detail: str = ""
    log: str = ""
    runtime_s: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    peak_memory_bytes: int | None = Field(default=None, ge=0)
    prompt_tokens: int | None = Field(default=None, ge=0, lt=2**63)
    completion_tokens: int | None = Field(default=None, ge=0, lt=2**63)


class FaultReport(BaseModel):
    """The platform error that prevented a worker from completing an attempt."""

    detail: str
    failed_endpoint_check: bool = False  # before the run's container started
