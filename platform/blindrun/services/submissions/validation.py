"""Validating an uploaded file of predictions within the request, before it is stored or costs quota."""

import shutil
from functools import partial
from pathlib import Path

from blindrun.access.visibility import can_view_id_errors
from blindrun.isolation import operations
from blindrun.isolation.calls import get_prediction_limits, limit_concurrency, run_isolated, run_with_truth
from blindrun.models import Phase, Team
from blindrun.storage import blobs
from blindrun_tasks.scoring import check_format


def validate_upload(team: Team, phase: Phase, path: Path, file_name: str, track: str | None = None) -> None:
    """Raise PredictionError for an error in the file at `path` that `team` may see.

    Validation is free and unlimited. Where the truth's ids are secret, it therefore runs without the truth, so that
    neither the message, nor which error comes first, nor the response time depends on it.
    """
    spec = phase.task.spec
    with limit_concurrency(f"team-{team.pk}"), blobs.create_scratch_directory() as directory:
        predictions = shutil.copyfile(path, directory / file_name)
        if spec.evaluator is None and can_view_id_errors(phase):
            validate = partial(operations.validate_predictions, predictions=predictions, track=track)
            run_with_truth(validate, spec, phase.split.revision.truth, file_name=file_name)
        else:
            run_isolated(
                partial(check_format, spec, predictions, track=track),
                file_name=file_name,
                limits=get_prediction_limits(),
            )
