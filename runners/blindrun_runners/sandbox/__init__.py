"""The sandbox, which runs an untrusted image on hidden data, without a network and with resource limits."""

from blindrun_runners.sandbox.runner import Sandbox

__all__ = ["Sandbox"]
