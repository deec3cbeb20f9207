"""Importing a Codabench or CodaLab competition."""

import random
import re
from contextlib import suppress

import pytest
import yaml

from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.errors import InputError
from blindrun_tasks.sources.catalogue import Options, prepare
from blindrun_tasks.sources.generic.codabench.competition import parse_competition
from tests.support.competitions import VERSION_1, VERSION_2, build_zip, format_truth, write_competition


@pytest.fixture
def import_competition(tmp_path):
    def import_competition(definition=VERSION_2, changes=(), **options):
        path = write_competition(tmp_path / "competition.zip", definition, changes)
        report = prepare("codabench", path, tmp_path / "bundle", Options(**options))
        with open_bundle(tmp_path / "bundle") as bundle:
            return bundle, "\n".join(report.notices)

    return import_competition


def test_version_2_keeps_pages_phases_columns_and_program(import_competition):
    bundle, notices = import_competition()

    assert list(bundle.spec.evaluator.metrics.items()) == [("accuracy", "higher"), ("errors", "lower")]
    assert (bundle.spec.title, bundle.spec.limits.time_s) == ("Bird calls", 600)
    assert bundle.readme == "Name the bird.\n\n# Birds\n\nListen closely.\n\n## Phases\n\n- **Development**: Try it.\n"
    assert bundle.hosting.terms == "Cite the task."
    assert bundle.hosting.pages == {
        "Evaluation": "# Metric\n\nWe use **$F_1$**,\n[defined here](https://example.org/a) and there.\n\n"
        "| Phase | Runs |\n| --- | --- |\n| Final | 3 |"
    }
    common = {"accepts": "predictions", "time_zone": "UTC"}
    assert {name: phase.get_values() for name, phase in bundle.hosting.spec.phases.items()} == {
        "Development": common
        | {
            "split": "development",
            "opens_at": "2020-01-31 00:00:00",
            "closes_at": "2090-03-01 00:00:00",
            "daily_quota": 5,
        },
        "Final": common
        | {
            "split": "test",
            "opens_at": "2090-03-01 00:00:00",
            "closes_at": "2090-03-15 21:59:00",
            "quota": 3,
            "released": False,
        },
    }
    assert (bundle.get_truth_path("test") / "truth.csv").read_text() == format_truth("final")
    assert "final0" in (bundle.get_input_directory("test") / "calls.csv").read_text()
    assert (bundle.train_dir / "starting_kit/train.csv").is_file()
    assert (bundle.root / "evaluator/program/score.py").is_file()
    for omission in (
        "computed column 'mean'",
        "'example/scorer:1'",
        "'enable_detailed_results'",
        "img, script",
        "--smoke",
    ):
        assert omission in notices
    assert "enable_forum" not in notices


def test_version_1_resolves_aliases_and_ends_phase_at_next_start(import_competition):
    bundle, _ = import_competition(VERSION_1)

    assert list(bundle.spec.evaluator.metrics) == ["accuracy", "errors"]
    assert [(phase.split, phase.closes_at) for phase in bundle.hosting.spec.phases.values()] == [
        ("development", "2090-03-01 00:00:00"),
        ("test", "2090-04-01 00:00:00"),
    ]
    assert bundle.readme.startswith("# Metric")


def test_reference_data_is_only_in_truth_directories(import_competition):
    truth = format_truth("final")
    header, *rows = truth.splitlines()
    copies = {"copy.bin": truth, "nested.zip": build_zip({"a": truth}), "part.csv": "\n".join([header, *rows[:5:-1]])}
    definition = VERSION_2.replace("pages/terms.md", "dev_reference/truth.csv").replace("pages/overview.md", "copy.md")
    changes = {
        "kit.zip": build_zip(copies | {"safe.txt": "Hello"}),
        "dev_data.zip": build_zip(copies),
        "copy.md": truth,
    }

    bundle, notices = import_competition(definition + "image: copy.png", changes | {"copy.png": truth})

    files = (path for path in bundle.root.rglob("*") if path.is_file())
    matches = [path for path in files if b",wren" in path.read_bytes()]
    assert sorted(matches) == [bundle.get_truth_path(name) / "truth.csv" for name in ("development", "test")]
    assert (bundle.train_dir / "starting_kit/safe.txt").is_file()
    assert "'copy.bin', 'nested.zip', 'part.csv', in which teams would get reference data" in notices


def test_code_competition_hides_inputs_and_takes_public_sample(import_competition, tmp_path):
    definition = VERSION_2.replace(
        "name: Hidden,", "name: Hidden, ingestion_program: run/, input_data: final_data.zip,"
    )
    (sample := tmp_path / "sample.zip").write_bytes(
        build_zip({"input/calls.csv": "id,text\n", "truth/truth.csv": format_truth("sample")})
    )

    bundle, notices = import_competition(definition, smoke=sample)

    assert [phase.accepts for phase in bundle.hosting.spec.phases.values()] == ["both", "image"]
    assert not bundle.hosting.spec.downloads["test"].inputs
    assert "the ingestion program" in notices
    sample.write_bytes(build_zip({"input/calls.csv": "id,text\n", "truth/truth.csv": format_truth("dev")}))
    with pytest.raises(InputError, match="its truth/ has reference data"):
        import_competition(definition, smoke=sample)


def test_task_with_other_program_is_reported_and_can_be_selected(import_competition):
    definition = VERSION_2.replace("Practice, scoring_program: scoring.zip", "Practice, scoring_program: other")
    changes = {
        "other/metadata.yaml": "command: python a.py",
        "other/a.py": "import sklearn.metrics, b, rare",
        "other/b.py": "print 1",
    }

    bundle, notices = import_competition(definition, changes)
    assert list(bundle.hosting.spec.phases) == ["Final"]
    assert "import the dataset 'Practice'" in notices

    bundle, notices = import_competition(definition, changes, dataset="Practice")
    assert (bundle.root / "evaluator/program/requirements.txt").read_text() == "scikit-learn\n"
    assert "imports 'rare'" in notices
    assert "'b.py' is too large, or is not Python 3" in notices


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("definition", "changes", "message"),
    [
        (VERSION_2.replace("pages/terms.md", "../terms.md"), {}, "not inside the bundle"),
        (VERSION_2.replace("kit.zip", "."), {}, "not inside the bundle"),
        (VERSION_2, {"kit.zip": build_zip({"../escape": ""})}, "points outside the archive"),
        (VERSION_2, {"pages/evaluation.html": "<div>" * 5000}, "nested too deeply"),
        (VERSION_2, {"scoring.zip": build_zip({"score.py": ""})}, "with a metadata file"),
        (VERSION_2.replace("tasks: [1]", "tasks: [7]"), {}, "unknown task 7"),
        (VERSION_2.replace("1-31-2020", "31.1.2020"), {}, "start: expected a time"),
        (VERSION_2.replace("version: 2", "version: 3"), {}, "expected version 2 or 1.5"),
        (ALIAS_BOMB, {}, "aliases"),
        ("a: &a [*a]", {}, "aliases"),
        ("title: !!python/object:os.system x", {}, "not valid YAML"),
    ],
    ids=range(11),
)
def test_invalid_competition_is_rejected(import_competition, tmp_path, definition, changes, message):
    with pytest.raises(InputError, match=message):
        import_competition(definition, changes)
    assert not (tmp_path / "bundle").exists()


@pytest.mark.parametrize("definition", [VERSION_1, VERSION_2], ids=["1.5", "2"])
def test_mutated_definition_is_read_or_rejected(definition):
    rng, text = random.Random(0), yaml.dump(yaml.safe_load(definition))
    for _ in range(200):
        node = fields = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        while True:
            key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not isinstance(node[key], dict | list) or rng.random() < 0.3:
                break
            node = node[key]
        node[key] = rng.choice([None, "", "x", "-1", [], ["x"], {}, {"x": []}])
        with suppress(InputError):
            assert parse_competition(fields).phases


def test_repeated_key_and_missing_quota_are_reported(import_competition):
    bundle, notices = import_competition(f"{VERSION_2}title: Second title\nsolutions: []\nsolutions: [{{index: 0}}]\n")

    assert bundle.spec.title == "Second title"
    assert "repeats the key" in notices
    assert re.findall(r"unlimited submissions of .(\w+).: a team gets 10", notices) == ["Development"]


def test_version_1_phase_that_runs_code_keeps_its_inputs_hidden(import_competition):
    definition = VERSION_1.replace("public_data: final_data.zip", "input_data: final_data.zip, is_scoring_only: False")
    bundle, _ = import_competition(definition)

    assert [phase.accepts for phase in bundle.hosting.spec.phases.values()] == ["predictions", "image"]
    assert not bundle.hosting.spec.downloads["test"].inputs
    assert "final recording" in (bundle.get_input_directory("test") / "calls.csv").read_text()


@pytest.mark.parametrize("is_public", [False, True])
def test_phases_that_share_inputs_with_nested_reference_directories(import_competition, is_public):
    task = {"input_data": "inputs", "scoring_program": "scorer/", "ingestion_program": "runner", "is_public": False}
    fields = yaml.safe_load(VERSION_2)
    fields["tasks"] = [task | {"index": index, "reference_data": f"gold/{index}/"} for index in range(2)]
    fields["phases"] = [
        {"name": "First", "start": "1-1-2026", "end": "12-31-2026", "tasks": [0], "solutions": []},
        {"name": "Second", "start": "1-1-2027", "max_submissions_per_day": 0, "tasks": [1]},
    ]
    fields["phases"][0]["public_data"] = "inputs" if is_public else None
    files = {f"gold/{index}/labels.solution": format_truth(part) for index, part in enumerate(("dev", "final"))}
    files |= {"inputs/features.data": "".join(f"{index} {index * 7}\n" for index in range(40))}
    files |= {"scorer/metadata.yaml": "command: python3 score.py", "scorer/score.py": "", "runner/metadata.yaml": ""}
    files |= {"__MACOSX/._competition.yaml": "\0", "__MACOSX/scorer/._metadata.yaml": "\0"}
    bundle, _ = import_competition(yaml.safe_dump(fields), files)

    assert [(phase.split, phase.accepts) for phase in bundle.hosting.spec.phases.values()] == [
        ("first", "image"),
        ("test", "image"),
    ]
    assert (bundle.get_truth_path("test") / "labels.solution").read_text() == format_truth("final")


@pytest.mark.parametrize(
    ("text", "is_ambiguous"), [("03/01/2090", True), ("1 Mar 2090", False), ("March 1, 2090", False)]
)
def test_date_spellings_are_read_and_an_ambiguous_one_is_reported(import_competition, text, is_ambiguous):
    bundle, notices = import_competition(VERSION_2.replace("start: 2090-03-01", f'start: "{text}"'))

    assert bundle.hosting.spec.phases["Final"].opens_at == "2090-03-01 00:00:00"
    assert ("with the month first" in notices) is is_ambiguous
