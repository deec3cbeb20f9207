"""The download of the participants' wheel."""

import io

from django.http import FileResponse, Http404, HttpRequest, HttpResponseBase
from django.views.decorators.http import require_safe

from blindrun.export.client_wheel import build_wheel, get_wheel_name


@require_safe
def download(request: HttpRequest, name: str) -> HttpResponseBase:
    if name != get_wheel_name():
        raise Http404
    return FileResponse(io.BytesIO(build_wheel()), as_attachment=True, filename=name)
