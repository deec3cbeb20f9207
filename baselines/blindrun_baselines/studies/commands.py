"""The commands `keywords` and `analyse`. Each returns a `StudyResult`, and imports its libraries only when it runs."""

import argparse
from pathlib import Path
from typing import Any

from blindrun_baselines.core import options
from blindrun_baselines.keywords.extracting import METHODS, Extraction
from blindrun_baselines.reporting.results import StudyResult
from blindrun_baselines.systems import SYSTEMS
from blindrun_baselines.systems.graph_base import GraphSystem

GRAPH_SYSTEMS = {name: system for name, system in SYSTEMS.items() if issubclass(system, GraphSystem)}


def add_study_commands(commands: Any) -> None:
    """Add the commands to argparse's subparsers `commands`. Each sets `study`, a function of the parsed arguments."""
    option_lines = "\n".join(
        f"  {setting:<36} {description}" for setting, description in options.describe_options(Extraction)
    )
    command = _add_command(
        commands, "keywords", "Extract keywords from a bundle, and evaluate and compare them.", _run_keywords
    )
    command.epilog, command.formatter_class = (
        f"options for --set:\n{option_lines}",
        argparse.RawDescriptionHelpFormatter,
    )
    command.add_argument(
        "--method",
        nargs="+",
        type=str.lower,
        choices=METHODS,
        default=METHODS,
        metavar="NAME",
        help=f"default: {' '.join(METHODS)}",
    )
    command.add_argument(
        "--on", nargs="+", type=Path, default=[], metavar="BUNDLE", help="evaluate on these (default: BUNDLE)"
    )
    command.add_argument("--split", default="test", help="the split to evaluate on (default: test)")
    command.add_argument("--track", help="default: the first with a positive label")
    command.add_argument("--lexicon", type=Path, metavar="PATH", help="a word list to compare with, such as HurtLex")
    command.add_argument("--lexicon-lang", default="en", metavar="CODE", help="the lexicon's language (default: en)")
    command.add_argument(
        "--lstm", type=_parse_count, default=0, metavar="SEEDS", help="also evaluate with keyword-lstm"
    )
    options.add_set_flag(command)

    analyse = commands.add_parser("analyse", help="Create a table and a figure: t-SNE, topics, languages or a network.")
    analyses = analyse.add_subparsers(required=True, metavar="ANALYSIS", dest="analysis")
    command = _add_command(analyses, "tsne", "A graph system's input and learnt vectors, in two dimensions.", _run_tsne)
    command.add_argument("--system", choices=GRAPH_SYSTEMS, type=str.lower, default="gae", help="default: gae")
    _add_sample_arguments(command, 2000)
    options.add_set_flag(command)
    command = _add_command(analyses, "topics", "LDA topics of the training texts.", _run_topics)
    command.add_argument("--topics", type=_parse_count, default=10, metavar="N", help="default: 10")
    command.add_argument("--seed", type=_parse_count, default=0)
    _add_sample_arguments(command, 10_000)
    command = _add_command(analyses, "languages", "Scores against language distance.", _run_languages, has_bundle=False)
    command.add_argument("results", nargs="+", type=Path, metavar="RESULTS", help="reproduce's -o, or score's --json")
    command.add_argument("--metric", default="f1", type=str.lower, help="default: f1")
    command.add_argument("--source", default="en", metavar="CODE", help="the training language (default: en)")
    command = _add_command(
        analyses, "network", "A user network's statistics, cascades and similarity to random graphs.", _run_network
    )
    command.add_argument("--split", help="use the whole graph in this split's input, not only that in train/")
    command.add_argument(
        "--chance", type=float, default=0.01, help="the probability that an edge transmits a message (default: 0.01)"
    )
    command.add_argument("--seed", type=_parse_count, default=0)


def parse_settings(arguments: argparse.Namespace) -> Any:
    """Return the system or the extraction options that `--set` configures, or None if the command has no `--set`."""
    if "set" not in arguments:
        return None
    return options.configure(
        GRAPH_SYSTEMS[arguments.system] if "system" in arguments else Extraction, dict(arguments.set)
    )


def _add_command(
    commands: Any, name: str, description: str, study: Any, *, has_bundle: bool = True
) -> argparse.ArgumentParser:
    command = commands.add_parser(name, help=description, description=description)
    command.set_defaults(study=study)
    if has_bundle:
        command.add_argument("bundle", type=Path, metavar="BUNDLE")
    command.add_argument(
        "-o", "--output", type=Path, metavar="DIR", required=True, help="the directory for the tables and the figure"
    )
    return command


def _add_sample_arguments(command: argparse.ArgumentParser, limit: int) -> None:
    command.add_argument("--part", metavar="NAME", help="a track, or a profiling language (default: the first)")
    command.add_argument(
        "--limit", type=_parse_count, default=limit, metavar="N", help=f"texts to sample (default: {limit})"
    )


def _parse_count(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**32):
        raise argparse.ArgumentTypeError(f"expected an integer from 0 to {2**32 - 1}, got {text!r}")
    return int(text)


def _run_keywords(arguments: argparse.Namespace) -> StudyResult:
    from blindrun_baselines.studies.keywords import run_keyword_study

    settings = parse_settings(arguments)
    kwargs = {name: getattr(arguments, name) for name in ("on", "split", "track", "lexicon", "lexicon_lang")}
    methods = list(dict.fromkeys(arguments.method))
    return run_keyword_study(
        arguments.bundle, arguments.output, settings, methods=methods, lstm_seeds=arguments.lstm, **kwargs
    )


def _run_tsne(arguments: argparse.Namespace) -> StudyResult:
    from blindrun_baselines.analyses.embeddings import analyse_embeddings

    return _analyse_bundle(analyse_embeddings, arguments, "part", "limit", system=parse_settings(arguments))


def _run_topics(arguments: argparse.Namespace) -> StudyResult:
    from blindrun_baselines.analyses.topics import analyse_topics

    return _analyse_bundle(analyse_topics, arguments, "topics", "part", "limit", "seed")


def _run_languages(arguments: argparse.Namespace) -> StudyResult:
    from blindrun_baselines.analyses.languages import analyse_languages

    return analyse_languages(arguments.results, metric=arguments.metric, source=arguments.source)


def _run_network(arguments: argparse.Namespace) -> StudyResult:
    from blindrun_baselines.analyses.network import analyse_network

    return _analyse_bundle(analyse_network, arguments, "split", "chance", "seed")


def _analyse_bundle(analyse: Any, arguments: argparse.Namespace, *argument_names: str, **kwargs: Any) -> StudyResult:
    """Open the bundle, and call `analyse` with it, the arguments in `argument_names`, and `kwargs`."""
    from blindrun_tasks.bundle import open_bundle

    with open_bundle(arguments.bundle) as bundle:
        return analyse(bundle, **{name: getattr(arguments, name) for name in argument_names}, **kwargs)
