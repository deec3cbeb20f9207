"""Upload limits, which each view declares and the middleware enforces before the request body is read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

type Uploader = Literal["team", "organiser"]


@dataclass(frozen=True)
class UploadPolicy:
    limit_setting: str = "DATA_UPLOAD_MAX_MEMORY_SIZE"
    uploader: Uploader | None = None


def accepts_upload[View: Callable[..., object]](
    limit_setting: str, *, uploader: Uploader | None = None
) -> Callable[[View], View]:
    """Let the decorated view receive a body of as many bytes as the setting named `limit_setting`.

    With `uploader="team"`, a large body is first charged to the user's team in the task `slug`. With "organiser", it is
    rejected unless the user organises or may create a task. A page needs one of the two, because the CSRF check stores
    a form's files before the view can check permissions.
    """

    def decorate(view: View) -> View:
        vars(view)["upload_policy"] = UploadPolicy(limit_setting, uploader)
        return view

    return decorate


def get_upload_policy(view: object) -> UploadPolicy:
    """Return the policy that `view` declares, or the default, which allows only small bodies."""
    return getattr(view, "upload_policy", UploadPolicy())
