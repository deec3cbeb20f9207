"""The background job that removes an anonymised team's names from results snapshots and results versions."""

import csv
import io
import json
from pathlib import Path

from django.utils import timezone

from blindrun.core.schemas.results_versions import ARCHIVE_ZIP, RESULTS_JSON
from blindrun.export.checksums import write_checksums
from blindrun.export.spreadsheets import encode_csv
from blindrun.models import Erasure, ExportJob, ResultsSnapshot, ResultsVersion, Run, Team
from blindrun.models.submission_details import DETAIL_FIELDS
from blindrun.services.deletion.erasure import get_pending_erasures
from blindrun.services.deletion.records import clear_fields, open_deletion
from blindrun.services.deletion.submissions import find_frozen_results, list_result_rows
from blindrun.services.runs.scoring import get_predictions_name
from blindrun.services.teams.membership import PROFILE_FIELDS
from blindrun.storage import blobs
from blindrun.storage.pins import hold_pins

CLEARED_FIELDS = ("name", "command", *PROFILE_FIELDS, *DETAIL_FIELDS)
README_NOTE = (
    "\nA participant deleted their account, so their team's names were removed from these files. No score changed.\n"
)


def redact_pending_teams() -> None:
    """Rewrite the frozen results that list an anonymised team, and erase their earlier files."""
    for erasure in get_pending_erasures(Erasure.Kind.TEAM_NAME):
        for team in Team.objects.filter(pk=int(erasure.key)):
            _redact_team(team)
        erasure.delete()


def _redact_team(team: Team) -> None:
    run_ids = set(team.runs.values_list("id", flat=True))
    snapshots, versions = find_frozen_results(team.runs.all())
    with open_deletion():
        clear_fields(ExportJob.objects.filter(phase__task=team.task_id).exclude(archive=""), archive="")
    for snapshot in snapshots:
        with hold_pins(), blobs.open_unzipped(snapshot.archive) as root:
            _redact_directory(root, team.name, run_ids)
            archive = blobs.store_zip(root, root.rglob("*"))
            with open_deletion():
                clear_fields(ResultsSnapshot.objects.filter(pk=snapshot.pk), archive=archive)
    for version in versions:
        digests = version.files or {}
        with hold_pins(), blobs.open_unzipped(digests[ARCHIVE_ZIP]) as root:
            _redact_directory(root, team.name, run_ids)
            files = {name: blobs.store_blob(root / name) for name in digests.keys() - {ARCHIVE_ZIP}}
            files[ARCHIVE_ZIP] = blobs.store_zip(root, root.iterdir())
            with open_deletion():
                clear_fields(ResultsVersion.objects.filter(pk=version.pk), files=files, redacted_at=timezone.now())


def _redact_directory(root: Path, team_name: str, run_ids: set[int]) -> None:
    """Give the rows of `run_ids` in the unpacked archive `root` the `team_name`, and clear their other text."""
    document = json.loads((root / RESULTS_JSON).read_bytes())
    rows = [row for row in list_result_rows(document) if row["run"] in run_ids]
    # As a spreadsheet has them, with any escaping.
    old_names = {_read_csv(encode_csv([[row["team"]]]))[0][0] for row in rows}
    for row in rows:
        row.update({field: "" for field in CLEARED_FIELDS if field in row}, team=team_name)
        if "file" in row:  # a snapshot has the predictions under the name that they were uploaded with
            name = f"predictions/{row['run']}/{get_predictions_name(Run.objects.get(pk=row['run']))}"
            if (root / row["file"]).exists():  # the run's row on another track may have moved it
                (root / row["file"]).rename(root / name)
            row["file"] = name
    (root / RESULTS_JSON).write_bytes(json.dumps(document, indent=1, ensure_ascii=False).encode())
    for path in (*root.glob("*.csv"), *root.glob("paper/*")):
        if path.suffix == ".csv":
            _redact_table(path, team_name, old_names, set(map(str, run_ids)))
        else:  # LaTeX and SVG files have no run IDs, and truncate or escape names
            path.unlink()
    if README_NOTE not in (readme := (root / "README.md").read_text("utf-8")):
        (root / "README.md").write_text(readme + README_NOTE, "utf-8")
    (root / "SHA256SUMS").unlink(missing_ok=True)
    write_checksums(root)


def _redact_table(path: Path, team_name: str, old_names: set[str], run_ids: set[str]) -> None:
    """Redact the rows of `run_ids` in the CSV file `path`, or those of `old_names` if it lists teams."""
    header, *rows = _read_csv(path.read_bytes())
    key_column, keys, team_column = ("run", run_ids, "team") if "run" in header else ("name", old_names, "name")
    replacements = dict.fromkeys(CLEARED_FIELDS, "") | {team_column: team_name}
    for row in rows:
        if row[header.index(key_column)] in keys:
            row[:] = [replacements.get(column, cell) for column, cell in zip(header, row, strict=True)]
    # `encode_csv` would escape the negative numbers, which are strings here.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([header, *rows])


def _read_csv(content: bytes) -> list[list[str]]:
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))
