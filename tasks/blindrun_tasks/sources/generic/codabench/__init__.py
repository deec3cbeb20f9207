"""The source `codabench`: a Codabench or CodaLab competition's bundle, as a task with its own evaluator."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.core.messages import Message, OptionRef
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import list_visible_files, open_unpacked
from blindrun_tasks.formats.writers import write_text
from blindrun_tasks.formats.yaml_files import read_yaml
from blindrun_tasks.sources.base.draft import PreparationReport
from blindrun_tasks.sources.base.importer import declare_importer
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.generic.codabench.competition import (
    COMPETITION_FILE,
    Competition,
    describe_ambiguous_dates,
    parse_competition,
)
from blindrun_tasks.sources.generic.codabench.files import CompetitionFiles, FileSet, ReferenceGuard
from blindrun_tasks.sources.generic.codabench.pages import read_page
from blindrun_tasks.sources.generic.codabench.plan import TaskPlan, plan_task, plan_tracks
from blindrun_tasks.sources.generic.codabench.program import declare_dependencies
from blindrun_tasks.sources.writers.builder import build_bundle
from blindrun_tasks.spec import MAX_LIMITS, TaskSpec, parse_spec
from blindrun_tasks.spec.bundle_layout import MAX_BUNDLE_BYTES, MAX_BUNDLE_FILES, Bundle
from blindrun_tasks.spec.hosting import MAX_PAGE_TITLE_CHARACTERS, MAX_PAGES, write_hosting
from blindrun_tasks.validation.hidden_data import check_evaluator_leaks

_LOGO_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


@declare_importer("dataset", "smoke", "title")
def prepare_codabench(path: Path, output: Path, options: Options) -> PreparationReport:
    """Convert the competition at `path`, a zip or a directory. The notices list what the task lacks of it."""
    with (
        open_unpacked(path, max_bytes=MAX_BUNDLE_BYTES, max_files=MAX_BUNDLE_FILES) as directory,
        tempfile.TemporaryDirectory(prefix="blindrun-") as work_directory,
    ):
        files = CompetitionFiles(_find_root(directory, path.name), Path(work_directory))
        notices: list[str] = []
        fields = read_yaml(files.root / COMPETITION_FILE, allow_aliases=True, notices=notices)
        competition = parse_competition(fields)
        notices += describe_ambiguous_dates(fields)
        guard = ReferenceGuard(files, (task.reference_data for task in competition.tasks))
        return _Conversion(competition, files, guard, options, list(dict.fromkeys(notices)), omissions=[]).write_bundle(
            path, output
        )


def _find_root(directory: Path, name: str) -> Path:
    paths = list_visible_files(directory) if directory.is_dir() else []
    roots = sorted((path.parent for path in paths if path.name == COMPETITION_FILE), key=lambda path: len(path.parts))
    if not roots or (len(roots) > 1 and len(roots[0].parts) == len(roots[1].parts)):
        raise InputError(f"{name} is not a competition's bundle: expected one {COMPETITION_FILE}; got {len(roots)}.")
    return roots[0].resolve()


@dataclass
class _Conversion:
    competition: Competition
    files: CompetitionFiles
    guard: ReferenceGuard
    options: Options
    notices: list[str]
    omissions: list[str]  # each completes "Not carried over: "

    def write_bundle(self, path: Path, output: Path) -> PreparationReport:
        competition, options = self.competition, self.options
        plan = plan_task(competition, self.files, options.dataset, self.omissions, has_smoke=bool(options.smoke))
        self.files.copy_files(plan.program, program := self.files.work_directory / "program")
        spec = self._build_spec(plan, runtime=declare_dependencies(program, self.notices))
        terms = self._read_page(competition.terms)
        pages = self._read_pages(terms)
        logo = self._find_logo()
        readme = self._build_readme(plan, pages.pop(next(iter(pages), ""), ""), logo)
        with build_bundle(
            output,
            spec,
            readme,
            self.notices,
            input_paths=[path],
            other_inputs=[options.smoke] if options.smoke else [],
            resources=options.resources,
            published_texts=(),
        ) as bundle:
            shutil.copytree(program, bundle.root / "evaluator" / "program")
            self.files.copy_files(logo, bundle.root)
            self._write_splits(bundle, plan)
            self._write_public_data(bundle, plan)
            write_hosting(bundle.root, self._build_hosting(plan), terms=terms, pages=pages)
            counts = _count_files(bundle)
        if competition.docker_image:
            self.omissions.append(
                f"the Docker image {quote_value(competition.docker_image)}: to score in it, `docker save` it as "
                "evaluator/image.tar"
            )
        self.omissions += competition.describe_unused_keys()
        omissions = [f"Not carried over: {clause}." for clause in dict.fromkeys(self.omissions)]
        return PreparationReport(counts, omissions + self.notices, unit="files")

    def _build_spec(self, plan: TaskPlan, *, runtime: str) -> TaskSpec:
        metrics, tracks = plan_tracks(self.competition, self.omissions)
        time_s = max(phase.execution_time_limit or 0 for phase in plan.source_phases)
        fields = {
            "title": self.options.title or " ".join(self.competition.title.split())[:200],
            "kind": "evaluator",
            "evaluator": {"convention": "codabench", "metrics": metrics, "runtime": runtime},
            "tracks": tracks,
            "splits": ["smoke", *plan.splits],
            "limits": {"time_s": min(time_s, MAX_LIMITS["time_s"])} if time_s > 0 else {},
        }
        return parse_spec(fields, COMPETITION_FILE)

    def _build_hosting(self, plan: TaskPlan) -> dict[str, Any]:
        settings = {
            "contact_email": self.competition.contact_email,
            "anonymises_teams": self.competition.anonymous_leaderboard,
        }
        return {
            "settings": {key: value for key, value in settings.items() if value},
            "phases": plan.phases,
            "downloads": {name: {"inputs": not split.is_blind} for name, split in plan.splits.items()},
        }

    def _read_page(self, name: str) -> str:
        path = self.files.find_path(name)
        if path and path.is_file() and not self.guard.is_secret(path):
            return read_page(path, self.omissions)
        if name:
            problem = "has reference data" if path and path.is_file() else "is not a file of the bundle"
            self.omissions.append(f"the page {quote_value(name)}, which {problem}")
        return ""

    def _read_pages(self, terms: str) -> dict[str, str]:
        """Return the pages by title. The first becomes the overview."""
        pages: dict[str, str] = {}
        for page in sorted(self.competition.pages, key=lambda page: page.title.casefold() != "overview"):
            title = " ".join(page.title.split())[:MAX_PAGE_TITLE_CHARACTERS].strip() or "Page"
            if len(pages) > MAX_PAGES or title in pages:
                self.omissions.append(f"the page {quote_value(page.title)}: a task has {MAX_PAGES}, with unique titles")
            elif (body := self._read_page(page.file)) not in ("", terms):
                pages[title] = body
        return pages

    def _find_logo(self) -> FileSet:
        path = self.files.find_path(self.competition.image)
        if path and path.is_file() and path.suffix.lower() in _LOGO_SUFFIXES and not self.guard.is_secret(path):
            return {Path("img", f"logo{path.suffix.lower()}"): path}
        self.omissions += [f"the logo {quote_value(self.competition.image)}"] * bool(self.competition.image)
        return {}

    def _build_readme(self, plan: TaskPlan, overview: str, logo: FileSet) -> str:
        phases = [
            f"- **{phase.name}**: {' '.join(phase.description.split())}"
            for phase in plan.source_phases
            if phase.description
        ]
        parts = [self.competition.description.strip(), overview, *["## Phases"] * bool(phases), "\n".join(phases)]
        parts += [f"![Logo]({path.as_posix()})" for path in logo]
        return "\n\n".join(filter(None, parts)).replace("\0", "") + "\n"

    def _select_public(self, files: FileSet) -> FileSet:
        """Return `files` without those that have reference data."""
        public_files = {path: file for path, file in files.items() if not self.guard.is_secret(file)}
        if secret_names := [path.as_posix() for path in files if path not in public_files]:
            self.omissions.append(f"{format_examples(secret_names)}, in which teams would get reference data")
        return public_files

    def _write_splits(self, bundle: Bundle, plan: TaskPlan) -> None:
        for name, split in plan.splits.items():
            self.files.copy_files(split.truth, bundle.get_truth_path(name))
            self.files.copy_files(inputs := self._select_public(split.inputs), bundle.get_input_directory(name))
            if not inputs:
                write_text(bundle.get_input_directory(name) / "README.txt", ["See the task's pages for the data.\n"])
                self.notices.append(f"The competition has no inputs for splits/{name}/input/. Add them there.")
        if self.options.smoke:
            self._copy_smoke_split(bundle, self.options.smoke)
            return
        for directory in (bundle.get_input_directory("smoke"), bundle.get_truth_path("smoke")):
            write_text(directory / "README.txt", [f"This task has no public sample {directory.name}.\n"])
        self.notices.append(
            Message(
                t"The smoke split is a placeholder, because reference data is never made public, so no image or code "
                t"can pass its smoke run. To accept them, give a public sample with {OptionRef('smoke')}."
            )
        )

    def _copy_smoke_split(self, bundle: Bundle, path: Path) -> None:
        with open_unpacked(path, max_bytes=MAX_BUNDLE_BYTES, max_files=MAX_BUNDLE_FILES) as directory:
            for part in ("input", "truth"):
                source = directory / part
                files = {file.relative_to(source): file for file in list_visible_files(source)}
                if not files:
                    raise InputError(t"{OptionRef('smoke')} must have files in input/ and truth/; it has no {part}/.")
                if any(map(self.guard.is_secret, files.values())):
                    raise InputError(
                        t"{OptionRef('smoke')} is public, and its {part}/ has reference data. Remove that."
                    )
                self.files.copy_files(files, bundle.split_dir("smoke") / part)

    def _write_public_data(self, bundle: Bundle, plan: TaskPlan) -> None:
        """Write the first phase's public files to train/, unless they are a split's inputs or disclose a split."""
        bundle.train_dir.mkdir()
        copied_sets = [split.inputs for split in plan.splits.values() if not split.is_blind]
        for phase in plan.source_phases:
            for part, name in (("public_data", phase.public_data), ("starting_kit", phase.starting_kit)):
                if not name or ((files := self.files.list_files(name)) and files in copied_sets):
                    continue
                copied_sets.append(files)
                if not files or phase is not plan.source_phases[0]:
                    problem = "train/ would publish before its phase" if files else "is not in the bundle"
                    self.omissions.append(f"{quote_value(name)}, which {problem}")
                    continue
                self.files.copy_files(self._select_public(files), bundle.train_dir / part)
                try:
                    check_evaluator_leaks(bundle)
                except InputError as error:
                    shutil.rmtree(bundle.train_dir / part)
                    self.omissions.append(f"{quote_value(name)}. {str(error).removesuffix('.')}")


def _count_files(bundle: Bundle) -> dict[str, dict[str, int]]:
    counts = {"train": {"public": len(list_visible_files(bundle.train_dir))}}
    for name in bundle.spec.splits:
        counts[name] = {part: len(list_visible_files(bundle.split_dir(name) / part)) for part in ("input", "truth")}
    return counts
