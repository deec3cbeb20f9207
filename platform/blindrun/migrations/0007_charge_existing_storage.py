from collections import Counter
from contextlib import suppress
from typing import Any

from django.core.files.storage import default_storage
from django.db import migrations
from django.db.models import TextField
from django.db.models.functions import Cast, Length


def charge_existing_storage(apps: Any, schema_editor: Any) -> None:
    """Charge each team for its images, prediction files, and the outputs, logs and scores of non-hidden runs."""
    Attempt, Image, Run, Score, StorageCharge, Submission = (
        apps.get_model("blindrun", name) for name in ("Attempt", "Image", "Run", "Score", "StorageCharge", "Submission")
    )
    charges: dict[tuple[int, str, str], Any] = {}

    def add_charge(team_id: int, user_id: int | None, kind: str, key: object, size: int) -> None:
        charge = StorageCharge(team_id=team_id, user_id=user_id, kind=kind, key=str(key), size=size)
        charges.setdefault((team_id, kind, str(key)), charge)

    def add_files(team_id: int, user_id: int | None, *digests: str) -> None:
        for digest in digests:
            if digest and (team_id, "file", digest) not in charges:
                with suppress(FileNotFoundError):
                    add_charge(team_id, user_id, "file", digest, default_storage.size(f"{digest[:2]}/{digest}"))

    submitters = dict(Submission.objects.order_by("-id").values_list("image", "submitted_by"))
    for image in Image.objects.all():
        if image.architecture:
            add_files(image.team_id, submitters.get(image.pk), image.archive, *image.parts)
        else:  # the sweeper ends this charge unless a run waits for the image
            add_charge(image.team_id, submitters.get(image.pk), "pending_image", image.pk, image.size)
    for row in Submission.objects.values_list("team", "submitted_by", "predictions"):
        add_files(*row)

    record_sizes: Counter[int] = Counter()
    score_size = Length("replicates__npz") + Length(Cast("detail__data", TextField()))
    for model, size in ((Attempt, Length("log")), (Score, score_size)):
        for run_id, byte_count in model.objects.filter(run__hidden=False).values_list("run", size):
            record_sizes[run_id] += byte_count or 0
    runs = Run.objects.filter(hidden=False, by_organiser=False)
    fields = ("id", "team", "submission__submitted_by", "predictions", "evaluator_input", "evaluator_output")
    for run_id, team_id, user_id, *digests in runs.values_list(*fields):
        add_files(team_id, user_id, *digests)
        add_charge(team_id, user_id, "run", run_id, record_sizes[run_id])
    StorageCharge.objects.bulk_create(charges.values(), batch_size=1000)


class Migration(migrations.Migration):
    dependencies = [("blindrun", "0006_storage_charges")]

    operations = [migrations.RunPython(charge_existing_storage, migrations.RunPython.noop)]
