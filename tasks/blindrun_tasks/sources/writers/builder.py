"""The steps that every source shares when it writes a bundle: metadata, truth, resources and the final check."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path

from blindrun_tasks.bundle import check_bundle, open_bundle, write_metadata
from blindrun_tasks.formats.writers import write_json_lines, write_text
from blindrun_tasks.sources.base.draft import END_OF_POST, BundleDraft
from blindrun_tasks.sources.base.seeded_random import SeededRandom
from blindrun_tasks.sources.baselines.shipped import copy_shipped_predictions
from blindrun_tasks.sources.writers.output_directory import replace_output
from blindrun_tasks.sources.writers.resources import add_resources
from blindrun_tasks.spec import TaskSpec
from blindrun_tasks.spec.bundle_layout import SEED_FILE, TRUTH_FILE, Bundle, TrainingSummary


@contextmanager
def build_bundle(
    output: Path,
    spec: TaskSpec,
    readme: str,
    notices: list[str],
    *,
    input_paths: Sequence[Path],
    resources: Sequence[Path],
    published_texts: Iterable[str],
    other_inputs: Sequence[Path] = (),
    training_summary: TrainingSummary | None = None,
    has_random_ids: bool = False,
) -> Iterator[Bundle]:
    """Yield a temporary bundle that has only its metadata. The block writes its training data and splits.

    Then add `resources` and the matching shipped predictions, check the bundle, append the warnings to `notices`, and
    move the bundle to `output`, which must not contain any of `input_paths`, `resources` or `other_inputs`.
    """
    with replace_output(Path(output), [*input_paths, *other_inputs, *resources]) as directory:
        write_metadata(bundle := Bundle(directory, spec, readme))
        yield bundle
        notices += add_resources(directory, resources, input_paths=input_paths, published_texts=published_texts)
        copy_shipped_predictions(bundle)
        with open_bundle(directory) as written:
            notices += check_bundle(replace(written, training_summary=training_summary, has_random_ids=has_random_ids))


def build_draft_bundle(
    draft: BundleDraft,
    output: Path,
    notices: list[str],
    training_summary: TrainingSummary | None = None,
    *,
    has_random_ids: bool = False,
) -> AbstractContextManager[Bundle]:
    """Call `build_bundle` with the metadata and resources of `draft`."""
    published = draft.test if draft.test and draft.spec.splits["test"].public_labels else []
    texts = (text for item in published for text in item.text.split(END_OF_POST))
    return build_bundle(
        output,
        draft.spec,
        draft.readme,
        notices,
        input_paths=draft.input_paths,
        resources=draft.resources,
        published_texts=texts,
        training_summary=training_summary,
        has_random_ids=has_random_ids,
    )


def write_truth(split_directory: Path, rows: Iterable[Mapping[str, object]], rng: SeededRandom) -> None:
    """Write `rows` as the truth of a split, with the resampling seed that `rng` generates."""
    write_json_lines(split_directory / TRUTH_FILE, rows)
    write_seed(split_directory, rng)


def write_seed(split_directory: Path, rng: SeededRandom) -> None:
    write_text(split_directory / SEED_FILE, [rng.generate_token("resampling"), "\n"])
