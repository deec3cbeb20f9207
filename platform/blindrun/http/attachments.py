"""File download responses."""

from django.http import FileResponse

from blindrun.services.tasks.downloads import Download

BLOCK_BYTES = 1 << 18


def send_attachment(download: Download) -> FileResponse:
    """Return `download` as an attachment. Every stored file is sent this way, so that no browser renders one."""
    response = FileResponse(
        download.file, as_attachment=True, filename=download.name, content_type="application/octet-stream"
    )
    response.block_size = BLOCK_BYTES
    if "Content-Length" not in response and (size := getattr(download.file, "size", None)):  # it cannot seek
        response["Content-Length"] = size
    return response
