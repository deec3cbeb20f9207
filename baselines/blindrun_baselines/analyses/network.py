"""Analysis of a user network: statistics, power law, cascades and random-graph models (thesis §7.4.2)."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import networkx as nx
import numpy as np

from blindrun_baselines import files
from blindrun_baselines.analyses.cascades import build_seed_orders, compute_mean_reach
from blindrun_baselines.analyses.network_measures import compute_graph_statistics, fit_power_law
from blindrun_baselines.analyses.random_graphs import compare_with_random_graphs
from blindrun_baselines.analyses.sample import MIN_SAMPLE_SIZE
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.reporting.formatting import Row
from blindrun_baselines.reporting.results import StudyResult
from blindrun_tasks.declarations.kinds import InputLayout
from blindrun_tasks.spec.bundle_layout import Bundle

TARGET_FRACTIONS = (0.1, 0.3, 0.5, 0.75)


def analyse_network(bundle: Bundle, *, split: str | None = None, chance: float = 0.01, seed: int = 0) -> StudyResult:
    """Analyse the bundle's training graph, or the whole graph in the input of `split`.

    `chance` is the probability that an edge transmits a message.
    """
    if bundle.spec.kind_declaration.input_layout is not InputLayout.GRAPH:
        raise BaselineError(f"This is a {bundle.spec.kind} task. Make a network with `blindrun prepare network`.")
    users = files.read_examples(bundle.train_dir)
    split_items = files.read_items(bundle.get_input_directory(split)) if split else []
    graph = nx.DiGraph()
    graph.add_nodes_from([*(getattr(user.text, "id", "") for user in users), *(item.id for item in split_items)])
    graph.add_edges_from(
        edge[:2] for edge in files.read_edges(bundle.get_input_directory(split) if split else bundle.train_dir)
    )
    result = analyse_graph(graph, chance=chance, seed=seed)
    labels = sorted(Counter(user.label for user in users).items())
    counts = [{"measure": f"training users labelled {label}", "value": count} for label, count in labels]
    result.tables["statistics"] = [*result.tables["statistics"], *counts]
    return result


def analyse_graph(graph: nx.DiGraph, *, chance: float = 0.01, seed: int = 0) -> StudyResult:
    if len(graph) < MIN_SAMPLE_SIZE or not 0 <= chance <= 1:
        raise BaselineError(
            f"The analysis needs at least {MIN_SAMPLE_SIZE} users and a chance from 0 to 1; "
            f"got {len(graph):,} and {chance:g}."
        )
    graph, rng = nx.convert_node_labels_to_integers(graph), np.random.default_rng(seed)
    edges, fit = np.array(graph.edges, dtype=np.intp).reshape(-1, 2), fit_power_law(graph)
    reach = {
        name: compute_mean_reach(edges, order, chance, rng) / len(graph)
        for name, order in build_seed_orders(graph, rng).items()
    }
    pairs = compare_with_random_graphs(graph, rng)
    models = list(dict.fromkeys(name for pair in pairs for name in pair))
    tables: dict[str, Sequence[Row]] = {
        "statistics": [{"measure": name, "value": value} for name, value in compute_graph_statistics(graph).items()],
        "power-law": [fit] if fit else [],
        "seeds": [
            {"share to reach": fraction}
            | {
                name: float(np.searchsorted(reached_fractions, fraction - 1e-9) + 1) / len(graph)
                for name, reached_fractions in reach.items()
            }
            for fraction in TARGET_FRACTIONS
        ],
        "random-graphs": [{"model": row} | {column: pairs.get((row, column)) for column in models} for row in models],
    }
    note = (
        "Seeds are the fraction of users needed, under three strategies, if an edge transmits a message from its "
        f"source with probability {chance:g}. A random-graph cell is the probability that the network's subgraphs come "
        "from the row's model and not the column's."
    )
    return StudyResult(note, tables, partial(_draw_figure, graph, fit, reach))


def _draw_figure(graph: nx.DiGraph, fit: Row | None, reach: dict[str, np.ndarray], figure: Any) -> None:
    left, right = figure.subplots(1, 2)
    degrees, counts = np.unique([degree for _, degree in graph.degree if degree] or [1], return_counts=True)
    survival = counts[::-1].cumsum()[::-1] / counts.sum()
    left.loglog(degrees, survival, "o", ms=3, label="users")
    if fit:
        tail = degrees >= fit["from degree"]
        line = survival[tail][0] * ((degrees[tail] - 0.5) / (fit["from degree"] - 0.5)) ** (1 - fit["exponent"])
        left.loglog(degrees[tail], line, label=f"power law, exponent {fit['exponent']:.2f}")
    left.set(xlabel="degree", ylabel="fraction with at least that degree", title="Degrees")
    for axis in (left.xaxis, left.yaxis):
        axis.set_major_formatter("{x:g}")  # the default formatter writes TeX
        axis.set_minor_formatter("")
    for name, reached_fractions in reach.items():
        right.plot(np.arange(1, len(reached_fractions) + 1) / len(reached_fractions), reached_fractions, label=name)
    right.set(xlabel="fraction of users who are seeds", ylabel="fraction reached", title="Independent cascades")
    left.legend(frameon=False)
    right.legend(frameon=False)
