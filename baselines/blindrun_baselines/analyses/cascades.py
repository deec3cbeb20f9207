"""Independent cascades: how many seed nodes it takes to reach a fraction of a network (thesis §7.4.2.3)."""

import heapq

import networkx as nx
import numpy as np

TRIAL_COUNT = 100


def compute_mean_reach(
    edges: np.ndarray, order: np.ndarray, probability: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the mean number of nodes that the first 1, 2, ... seeds in `order` reach.

    Each edge transmits with `probability`. A trial samples the active edges once, for all seed counts.
    """
    total = np.zeros(len(order))
    for _ in range(TRIAL_COUNT):
        sources, targets = edges[rng.random(len(edges)) < probability].T
        first_seed = np.argsort(order)  # for each node, the rank of the first seed that reaches it
        while (earlier := first_seed[sources] < first_seed[targets]).any():
            np.minimum.at(first_seed, targets[earlier], first_seed[sources[earlier]])
        total += np.bincount(first_seed, minlength=len(order)).cumsum()
    return total / TRIAL_COUNT


def build_seed_orders(graph: nx.DiGraph, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return each strategy's order of seed nodes. The nodes of `graph` must be 0 to n-1."""
    random_order = rng.permutation(len(graph))
    hubs = random_order[np.argsort([-graph.out_degree[node] for node in random_order.tolist()], kind="stable")]
    return {"neighbours": _order_by_neighbours(graph, random_order), "hubs": hubs, "random": random_order}


def _order_by_neighbours(graph: nx.DiGraph, starts: np.ndarray) -> np.ndarray:
    """Return the thesis's seed order: a random node, then always the seeds' neighbour with the highest degree."""
    order: dict[int, None] = {}
    for start in starts.tolist():
        frontier = [(0, start)]
        while frontier:
            if (node := heapq.heappop(frontier)[1]) not in order:
                order[node] = None
                for neighbour in nx.all_neighbors(graph, node):
                    heapq.heappush(frontier, (-graph.degree[neighbour], neighbour))
    return np.array(list(order))
