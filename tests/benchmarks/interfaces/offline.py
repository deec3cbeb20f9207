"""The commands and Python functions that need no site."""

from functools import partial

from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.comparing import compare
from blindrun_tasks.scoring import load_truth, score
from tests.support.competitions import build_zip, write_competition


def time_interfaces(timer, workload):
    first, second = map(workload.write_predictions, (0, 1))
    timer.time_commands(None, "prepare bias bundle -o bias", "score bundle 0.csv", "compare bundle 0.csv 1.csv")
    with open_bundle(workload.bundle) as bundle:
        load_test_truth = partial(load_truth, bundle.spec, bundle.split_dir("test"))
        truth = timer.time_call("Python: load_truth", load_test_truth, is_repeatable=True)
    timer.time_call("Python: score", partial(score, truth, first), is_repeatable=True)
    timer.time_call("Python: compare", partial(compare, truth, [first, second]), is_repeatable=True)
    _write_competition(workload.directory, workload.row_count)
    timer.time_commands(None, "prepare codabench competition.zip -o competition")


def _write_competition(directory, row_count):
    """Write a competition with `row_count` items: a tenth in each of two phases, and the rest in its starting kit."""
    rows = [line.split(",") for line in (directory / "table.csv").read_text().splitlines()[1:]]
    phase_size = row_count // 10

    def format_table(header, column_indices, start, stop):
        lines = (",".join([f"i{index}", *(rows[index][i] for i in column_indices)]) for index in range(start, stop))
        return "\n".join([header, *lines])

    files = {
        "dev_data.zip": build_zip({"calls.csv": format_table("id,text", [0], 0, phase_size)}),
        "dev_reference/truth.csv": format_table("id,label", [1], 0, phase_size),
        "final_data.zip": build_zip({"calls.csv": format_table("id,text", [0], phase_size, 2 * phase_size)}),
        "final_reference.zip": build_zip({"truth.csv": format_table("id,label", [1], phase_size, 2 * phase_size)}),
        "kit.zip": build_zip({"train.csv": format_table("id,text,label", [0, 1], 2 * phase_size, row_count)}),
    }
    write_competition(directory / "competition.zip", changes=files)
