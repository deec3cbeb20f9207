"""API operations on a task's splits: adding a test set, sharing, correcting and retiring it."""

from typing import Annotated, Any

from ninja import Query

from blindrun.api.bodies import FILE_REQUEST_OPENAPI, save_body_to_file
from blindrun.api.organiser.access import PREFIX, OrganiserRequest, create_router
from blindrun.core.schemas.organiser import (
    DownloadsIn,
    LabelChangeOut,
    RetirementIn,
    SplitDetailOut,
    TruthCorrectionOut,
)
from blindrun.http.lookups import get_split_or_404
from blindrun.http.upload_policy import accepts_upload
from blindrun.services.tasks import disclosure, splits
from blindrun.services.tasks.preparation import sanitise_file_name

router = create_router()
SPLIT_PATH = f"{PREFIX}/data/{{slug:split}}"


@router.get(f"{PREFIX}/data")
def list_splits(request: OrganiserRequest, slug: str) -> list[SplitDetailOut]:
    return [SplitDetailOut.model_validate(split) for split in request.task.splits.all()]


@router.put(SPLIT_PATH, openapi_extra=FILE_REQUEST_OPENAPI)
@accepts_upload("MAX_DATA_BYTES")
def add_test_set(request: OrganiserRequest, slug: str, split: str) -> SplitDetailOut:
    """Add the test set in a bundle's archive as a new split. It is unused until a phase refers to it."""
    with save_body_to_file(request) as path:
        new_split, notices = splits.add_test_set(request.user, request.task, path, name=split)
    return SplitDetailOut.model_validate(new_split).model_copy(update={"notices": notices})


@router.patch(f"{SPLIT_PATH}/downloads")
def share_split(request: OrganiserRequest, slug: str, split: str, body: DownloadsIn) -> SplitDetailOut:
    """Set what teams can download of the split, from when its first phase opens."""
    record = get_split_or_404(request.task, split)
    current: dict[str, Any] = {
        "inputs": record.inputs_downloadable,
        "truth": record.truth_downloadable,
        "confirmation": "",
    }
    splits.share_split(request.user, record, **current | body.get_values())
    return SplitDetailOut.model_validate(get_split_or_404(request.task, split))


@router.put(f"{SPLIT_PATH}/truth", openapi_extra=FILE_REQUEST_OPENAPI)
@accepts_upload("MAX_DATA_BYTES")
def replace_truth(
    request: OrganiserRequest,
    slug: str,
    split: str,
    filename: Annotated[str, Query(max_length=255)],
    encoding: Annotated[str, Query(max_length=200)] = "",
    dry_run: bool = False,
) -> TruthCorrectionOut:
    """Replace the split's truth with a corrected file, and rescore its runs. With `dry_run`, only list the changes."""
    record = get_split_or_404(request.task, split)
    with save_body_to_file(request) as body_path:
        path = body_path.rename(body_path.with_name(sanitise_file_name(filename)))
        if not dry_run:
            return TruthCorrectionOut(message=splits.replace_truth(request.user, record, path, encoding=encoding))
        changes = splits.preview_truth(request.user, record, path, encoding=encoding).changes
    message = " ".join([f"Nothing is replaced yet. With this file: {changes.summary}.", *changes.notices])
    return TruthCorrectionOut(message=message, changes=list(map(LabelChangeOut.model_validate, changes.examples)))


@router.post(f"{SPLIT_PATH}/retire")
def retire_split(request: OrganiserRequest, slug: str, split: str, body: RetirementIn) -> SplitDetailOut:
    """Open every phase on the split, permanently."""
    record = get_split_or_404(request.task, split)
    disclosure.retire_split(request.user, record, confirmation=body.confirmation)
    return SplitDetailOut.model_validate(record)
