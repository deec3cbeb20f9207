"""The organisers' exports and results snapshots."""

import csv
import hashlib
import io
import json
import shutil
import subprocess
import zipfile

import pytest
from defusedxml.ElementTree import fromstring

from blindrun.core.errors import RuleViolationError
from blindrun.export.jobs import run_export_jobs
from blindrun.export.snapshot import create_results_snapshot
from blindrun.export.spreadsheets import encode_csv
from blindrun.models import ResultsSnapshot, Score, Team
from blindrun.services.runs.ties import refresh_changed_ties
from blindrun_tasks.scoring import SCORER_VERSION
from tests.support import bundles
from tests.support.live_site import BLINDRUN, build_clean_environment
from tests.support.results import create_scored_run, release_phase

EXPORT_URL = "/tasks/yes-no/organise/export/"
SPECIAL_CHARACTERS = '=[1]&%$#_{}~^^5c\\input{x}<|>"\n\né ą Ж 中 😀\x1b'


def download_attachment(client, path):
    response = client.get(path)
    assert response["Content-Disposition"].startswith("attachment")
    return b"".join(response.streaming_content)


def extract_zip(content, directory):
    zipfile.ZipFile(io.BytesIO(content)).extractall(directory)
    return directory


def read_csv(path):
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"))))


@pytest.fixture
def paper_directory(scenario, client, tmp_path):
    create_scored_run(scenario, error_count=10)
    create_scored_run(scenario, as_other_team=True, error_count=100)
    fields = {
        "affiliation": SPECIAL_CHARACTERS,
        "description": SPECIAL_CHARACTERS,
        "paper_url": "https://example.org/a_b%20#c",
    }
    Team.objects.filter(pk=scenario.team.pk).update(name=SPECIAL_CHARACTERS, **fields)
    refresh_changed_ties()
    client.force_login(scenario.organiser)
    return extract_zip(download_attachment(client, f"{EXPORT_URL}{scenario.phase.pk}/files/paper.zip"), tmp_path)


def test_paper_files_contain_results_and_escape_user_text(paper_directory):
    rows = read_csv(paper_directory / "main-results.csv")
    assert [(row["rank"], row["team"], row["accuracy"]) for row in rows] == [
        ("1", f"'{SPECIAL_CHARACTERS}", "0.975"),
        ("2", "Rivals", "0.75"),
    ]
    assert f"'{SPECIAL_CHARACTERS}" in [row["description"] for row in read_csv(paper_directory / "teams.csv")]
    assert {row["slice"] for row in read_csv(paper_directory / "main-slices.csv")} == {"lang=en", "lang=sq"}
    for name in ("main-ranking.svg", "main-progress.svg"):
        assert "Rivals" in "".join(fromstring((paper_directory / name).read_bytes()).itertext())
    assert r"\textbackslash{}input\{x\}" in (paper_directory / "main-results.tex").read_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex with booktabs")
def test_latex_compiles_in_article_class(paper_directory):
    body = r"\begin{document}\input{teams}\input{main-results}\end{document}"
    (paper_directory / "paper.tex").write_text(r"\documentclass{article}\usepackage{booktabs}" + body)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    process = subprocess.run(command, cwd=paper_directory, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stdout


def test_csv_escapes_formulas_and_keeps_numbers():
    csv_text = encode_csv([["=1", " +1", "\t@a", "＝1", "-a", -0.5, "a;=1"]]).decode("utf-8-sig")
    assert csv_text == '"\'=1","\' +1","\'\t@a","\'＝1","\'-a",-0.5,"a;=1"\r\n'


def test_predictions_export_includes_non_final_runs(scenario, client, tmp_path):
    runs = create_scored_run(scenario, error_count=1), create_scored_run(scenario, error_count=2)
    client.force_login(scenario.organiser)
    directory = extract_zip(
        download_attachment(client, f"{EXPORT_URL}{scenario.phase.pk}/files/predictions.zip"), tmp_path
    )
    rows = read_csv(directory / "runs.csv")
    assert [(int(row["run"]), row["final"]) for row in rows] == [(runs[0].pk, "False"), (runs[1].pk, "True")]
    assert bundles.format_predictions("test", error_count=1).encode() in (directory / rows[0]["file"]).read_bytes()


def test_score_command_reproduces_results_snapshot(scenario, client, tmp_path):
    runs = create_scored_run(scenario, error_count=30), create_scored_run(scenario, as_other_team=True, error_count=70)
    client.force_login(scenario.organiser)
    assert "Collecting files" in client.post(f"{EXPORT_URL}{scenario.phase.pk}/freeze/", follow=True).text
    run_export_jobs()
    snapshot = ResultsSnapshot.objects.get()
    content = download_attachment(client, f"{EXPORT_URL}frozen/{snapshot.pk}/")
    assert hashlib.sha256(content).hexdigest() in scenario.task.audit_entries.first().action
    directory = extract_zip(content, tmp_path)
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=directory, check=True)
    results = json.loads((directory / "results.json").read_bytes())
    for entry, run in zip(results["tracks"]["main"], runs, strict=True):
        command = [
            *BLINDRUN,
            "score",
            "bundle",
            entry["file"],
            "--split",
            results["split"],
            "--track",
            "main",
            "--json",
        ]
        reproduced = json.loads(subprocess.check_output(command, cwd=directory, env=build_clean_environment()))
        assert reproduced == {key: entry[key] for key in ("metrics", "slices", "sizes", "confusion")}
        assert reproduced["metrics"] == run.scores.get().metrics
        assert reproduced["metrics"]["macro_f1"]["low"] < reproduced["metrics"]["macro_f1"]["value"]
        assert all(entry["digests"].values())
        assert entry["digests"]["predictions"] == hashlib.sha256((directory / entry["file"]).read_bytes()).hexdigest()
        assert entry["scorer_version"] == SCORER_VERSION


def test_snapshot_requires_complete_results_on_current_truth(scenario):
    with pytest.raises(RuleViolationError, match="no results"):
        create_results_snapshot(scenario.organiser, scenario.phase)
    scenario.submit()
    scenario.process_next_run()
    with pytest.raises(RuleViolationError, match="not ended"):
        create_results_snapshot(scenario.organiser, scenario.phase)
    scenario.process_next_run()
    Score.objects.update(truth="0" * 64)
    with pytest.raises(RuleViolationError, match="earlier truth"):
        create_results_snapshot(scenario.organiser, scenario.phase)


def test_export_requires_organiser(scenario, client):
    create_scored_run(scenario)
    release_phase(scenario, retired=True)
    snapshot = create_results_snapshot(scenario.organiser, scenario.phase)
    client.force_login(scenario.owner)
    for path in (
        "",
        f"{scenario.phase.pk}/files/teams.csv",
        f"{scenario.phase.pk}/files/paper.zip",
        f"frozen/{snapshot.pk}/",
    ):
        assert client.get(EXPORT_URL + path).status_code == 404
    assert client.post(f"{EXPORT_URL}{scenario.phase.pk}/freeze/").status_code == 404
