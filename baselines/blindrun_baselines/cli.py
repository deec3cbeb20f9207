"""The `blindrun-baseline` command. It uses argparse, so that the small image needs only scikit-learn."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from blindrun_baselines import runner
from blindrun_baselines.core import options
from blindrun_baselines.core.console import print_result, print_status
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.reuse import reusing
from blindrun_baselines.studies.commands import add_study_commands
from blindrun_baselines.systems import SYSTEMS
from blindrun_tasks.errors import InputError

DIRECTORY_FLAGS = [
    (["--train"], "trainDataset", "the bundle's train/ directory"),
    (
        ["-i", "--input"],
        "inputDataset",
        "items.jsonl or <lang>/<id>.xml; without it, the trained system is saved to -o",
    ),
    (["-o", "--output"], "outputDir", "where to write the predictions"),
]


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _build_parser().parse_args(argv)
    try:
        arguments.action(arguments)
    except (BaselineError, InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"error: {error}. Install Blindrun with its extra: pip install '.[baselines]' in the checkout.")
    except KeyboardInterrupt:
        sys.exit(130)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="blindrun-baseline", description="Train a reference system and predict.")
    commands = parser.add_subparsers(required=True, metavar="NAME", dest="name")
    list_command = commands.add_parser("list", help="Show the systems with their papers, task kinds and options.")
    list_command.add_argument("names", nargs="*", metavar="NAME", help="list only these systems")
    list_command.set_defaults(action=_list_systems)
    _add_reproduce_arguments(
        commands.add_parser("reproduce", help="Run a file of experiments, resumably, and tabulate them.")
    )
    _add_precompute_arguments(
        commands.add_parser("precompute", help="Run a bundle's baselines, and store their predictions in it.")
    )
    add_study_commands(commands)
    parser.set_defaults(action=_run_study)
    for name, system in SYSTEMS.items():
        command = commands.add_parser(
            name, help=system.__doc__, description=_describe_system(name), formatter_class=argparse.RawTextHelpFormatter
        )
        command.set_defaults(action=_run_system)
        for flags, variable, description in DIRECTORY_FLAGS:
            help_text = f"{description} (default: ${variable})"
            command.add_argument(
                *flags, type=Path, metavar="DIR", default=os.environ.get(variable) or None, help=help_text
            )
        command.add_argument("--load", type=Path, metavar="DIR", help="predict with the system saved in DIR")
        command.add_argument("--needs", action="store_true", help="only print a run's requirements, as JSON")
        options.add_set_flag(command)
    return parser


def _add_reproduce_arguments(command: argparse.ArgumentParser) -> None:
    command.set_defaults(action=_run_experiments)
    built_in = sorted(path.stem for path in Path(__file__).with_name("experiments").glob("*.yaml"))
    command.add_argument("file", metavar="FILE", help=f"a YAML file, or one of {', '.join(built_in)}")
    command.add_argument("--data", type=Path, metavar="DIR", help="the directory of corpora (default: that of FILE)")
    command.add_argument(
        "-o", "--output", type=Path, metavar="DIR", required=True, help="the directory for runs and results"
    )
    command.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="PATTERN",
        help="run only matching names, such as 'ss*'; repeatable",
    )
    command.add_argument("--stages", type=Path, metavar="DIR", help="the training cache (default: stages/ in -o)")
    command.add_argument("--report", action="store_true", help="train nothing: only check, and write the results")


def _add_precompute_arguments(command: argparse.ArgumentParser) -> None:
    command.set_defaults(action=_precompute_bundle)
    command.add_argument("bundle", type=Path, metavar="BUNDLE", help="a directory or a zip, which is updated")
    command.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="PATTERN",
        help="run only matching baselines, such as 'debias-*'; repeatable",
    )
    command.add_argument("--stages", type=Path, metavar="DIR", help="the training cache (default: a temporary one)")
    command.add_argument("--force", action="store_true", help="also run those whose predictions are current")


def _precompute_bundle(arguments: argparse.Namespace) -> None:
    from blindrun_baselines.precompute.command import precompute_bundle

    precompute_bundle(arguments.bundle, only=arguments.only, stage_directory=arguments.stages, force=arguments.force)


def _run_experiments(arguments: argparse.Namespace) -> None:
    from blindrun_baselines.reproduce.command import reproduce_experiments

    reproduce_experiments(
        arguments.file,
        arguments.output,
        data_directory=arguments.data,
        only=arguments.only,
        stage_directory=arguments.stages,
        report_only=arguments.report,
    )


def _run_study(arguments: argparse.Namespace) -> None:
    runner.check_writable(arguments.output)
    with reusing():
        print_result(arguments.study(arguments).write(arguments.output))
    print_status(f"Wrote the tables and figure.png to {arguments.output}")


def _describe_system(name: str) -> str:
    """Return the help text of the system `name`: its summary, paper, task kinds and options."""
    system = SYSTEMS[name]
    settings = options.describe_options(system)
    settings += [] if hasattr(system, "positive") else [("positive=LABEL", "the label whose score is written")]
    lines = [f"{system.__doc__}", f"paper: {system.paper or 'none'}", f"kinds: {', '.join(system.kinds)}", "options:"]
    return "\n    ".join([name, *lines, *(f"  {setting:<26} {description}" for setting, description in settings)])


def _list_systems(arguments: argparse.Namespace) -> None:
    if unknown := [name for name in arguments.names if name not in SYSTEMS]:
        raise BaselineError(f"There is no system {unknown[0]!r}. Choose from {', '.join(SYSTEMS)}.")
    print("\n\n".join(map(_describe_system, arguments.names or SYSTEMS)))


def _run_system(arguments: argparse.Namespace) -> None:
    settings = dict(arguments.set)
    positive = settings.pop("positive", None)
    system = options.configure(SYSTEMS[arguments.name], settings)
    if arguments.needs and arguments.load:
        raise BaselineError(
            f"--needs cannot be combined with --load. The saved options are in {arguments.load}/system.json."
        )
    if arguments.needs:
        requirements = {"torch": system.needs_torch, "models": system.models, "kinds": system.kinds}
        # A transductive system trains on the texts to predict, so it needs a separate training for each split.
        print(json.dumps(requirements | {"trains_once": not system.transductive, "endpoint": system.needs_endpoint}))
    elif not arguments.output or not (arguments.input if arguments.load else arguments.train):
        raise BaselineError(f"Both {'-i' if arguments.load else '--train'} DIR and -o DIR are required.")
    elif arguments.load:
        if settings:
            raise BaselineError(
                f"A saved system keeps its options, so --load accepts only positive; got {', '.join(settings)}."
            )
        runner.predict_saved(type(system), arguments.load, arguments.input, arguments.output, positive=positive)
    elif arguments.input:
        runner.train_and_predict(system, arguments.train, arguments.input, arguments.output, positive=positive)
    else:
        runner.train_and_save(system, arguments.train, arguments.output, positive=positive)
