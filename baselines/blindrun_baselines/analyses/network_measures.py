"""The statistics of the thesis's Table 7.11, and the fit of a power law to the degrees."""

import warnings
from typing import Any

import networkx as nx
import numpy as np


def compute_graph_statistics(graph: nx.Graph) -> dict[str, Any]:
    """Return the statistics of `graph` by name. A degree counts both directions; components ignore direction."""
    degrees = np.array([degree for _, degree in graph.degree])
    undirected = nx.Graph(graph)
    component_sizes = [len(component) for component in nx.connected_components(undirected)]
    with warnings.catch_warnings(action="ignore"):  # SciPy warns if all degrees are equal
        assortativity = (
            nx.degree_pearson_correlation_coefficient(undirected) if undirected.number_of_edges() > 1 else np.nan
        )
    return {
        "nodes": len(graph),
        "edges": graph.number_of_edges(),
        "isolated nodes": nx.number_of_isolates(graph),
        "loops": nx.number_of_selfloops(graph),
        "density": float(nx.density(graph)),
        "least degree": int(degrees.min()),
        "greatest degree": int(degrees.max()),
        "mean degree": float(degrees.mean()),
        "assortativity": None if np.isnan(assortativity) else float(assortativity),
        "components": len(component_sizes),
        "largest component": max(component_sizes),
    }


def fit_power_law(graph: nx.Graph) -> dict[str, Any] | None:
    """Return Clauset, Shalizi and Newman's fit to the degrees, or None if they have fewer than four distinct values."""
    import powerlaw

    degrees = [degree for _, degree in graph.degree if degree]
    if len(set(degrees)) < 4:
        return None
    with warnings.catch_warnings(action="ignore"):
        fit = powerlaw.Fit(degrees, discrete=True, verbose=False, parameter_ranges={"alpha": [1, 50]})
        ratio, p_value = fit.distribution_compare("power_law", "exponential")
        exponent, min_degree = float(fit.power_law.alpha), int(fit.xmin)
    tail_count = sum(degree >= min_degree for degree in degrees)
    return {
        "exponent": exponent,
        "standard error": (exponent - 1) / tail_count**0.5,
        "from degree": min_degree,
        "nodes from there": tail_count,
        "log-likelihood over an exponential": float(ratio),
        "p": float(p_value),
    }
