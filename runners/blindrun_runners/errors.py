"""The exceptions of the runners, which distinguish an invalid image from a failing machine."""


class RunnerError(Exception):
    """An error that prevents an image from running. The message includes a hint."""


class ImageError(RunnerError):
    """An error caused by the image itself. A retry will fail too."""


class EngineError(RunnerError):
    """An error caused by the machine or its Docker engine. A retry, here or on another worker, may succeed."""


class ImageNotFoundError(EngineError):
    """The engine does not have the image, so nothing has run. Another process may just have removed it."""


class EndpointError(RunnerError):
    """A model endpoint is down or misconfigured. The run is not at fault, and its result is discarded."""


class EndpointCheckError(EndpointError):
    """A model endpoint failed the check that precedes a run, so no container has started."""
