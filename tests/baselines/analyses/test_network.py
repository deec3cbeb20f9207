import networkx as nx
import numpy as np
import pytest

from blindrun_baselines.analyses import random_graphs
from blindrun_baselines.analyses.cascades import build_seed_orders, compute_mean_reach
from blindrun_baselines.analyses.network import analyse_graph
from blindrun_baselines.analyses.network_measures import compute_graph_statistics, fit_power_law
from blindrun_baselines.analyses.random_graphs import compare_with_random_graphs, generate_random_graphs


@pytest.fixture
def rng(monkeypatch):
    monkeypatch.setattr(random_graphs, "SUBGRAPH_COUNT", 25)
    monkeypatch.setattr(random_graphs, "SUBGRAPH_NODE_COUNT", 50)
    return np.random.default_rng(0)


def test_statistics_of_star_with_isolated_node():
    graph = nx.DiGraph([(0, 1), (0, 2), (3, 0)])
    graph.add_node(4)
    assert list(compute_graph_statistics(graph).values()) == pytest.approx([5, 3, 1, 0, 3 / 20, 0, 3, 6 / 5, -1, 2, 4])
    graph.add_edge(4, 4)
    assert compute_graph_statistics(graph)["loops"] == 1
    assert compute_graph_statistics(graph)["components"] == 2


def test_power_law_fit_recovers_exponent_and_rejects_geometric_tail(rng):
    def create_graph(degrees):
        return nx.configuration_model([*degrees.tolist(), degrees.sum() % 2], seed=0)

    heavy, light = (
        fit_power_law(create_graph(rng.zipf(2.5, 4000))),
        fit_power_law(create_graph(rng.geometric(0.3, 4000))),
    )
    assert heavy["exponent"] == pytest.approx(2.5, abs=0.1)
    assert heavy["log-likelihood over an exponential"] > 0 > light["log-likelihood over an exponential"]
    assert fit_power_law(nx.cycle_graph(20)) is None


def test_cascade_follows_edge_direction_and_probability(rng):
    path = np.array([(0, 1), (1, 2), (2, 3)])
    assert compute_mean_reach(path, np.array([2, 3, 0, 1]), 1, rng).tolist() == [2, 2, 4, 4]
    assert compute_mean_reach(path, np.arange(4), 0, rng).tolist() == [1, 2, 3, 4]
    star = np.array([(0, leaf) for leaf in range(1, 1001)])
    assert compute_mean_reach(star, np.arange(1001), 0.2, rng)[0] == pytest.approx(201, abs=5)


def test_neighbour_order_picks_highest_degree_neighbour(rng):
    graph = nx.DiGraph(nx.barabasi_albert_graph(60, 2, seed=0))
    orders = build_seed_orders(graph, rng)
    assert orders.keys() == {"neighbours", "hubs", "random"}
    assert all(sorted(order) == list(range(60)) for order in orders.values())
    assert graph.degree[orders["hubs"][0]] == max(degree for _, degree in graph.degree)
    order = orders["neighbours"].tolist()
    for size in range(1, 60):
        assert graph.degree[order[size]] == max(graph.degree[node] for node in nx.node_boundary(graph, order[:size]))


@pytest.mark.parametrize(
    ("name", "graph"),
    [
        ("Watts-Strogatz", nx.watts_strogatz_graph(600, 6, 0.1, seed=1)),
        ("Erdős-Rényi", nx.gnm_random_graph(600, 1800, seed=1)),
        ("Barabási-Albert", nx.barabasi_albert_graph(600, 3, seed=1)),
    ],
)
def test_generated_graph_is_classified_as_its_model(name, graph, rng):
    edge_counts = [model.number_of_edges() for model in generate_random_graphs(graph, rng).values()]
    assert edge_counts == pytest.approx([1800] * 4, abs=99)
    probabilities = compare_with_random_graphs(graph, rng)
    # Chung-Lu reproduces any graph's degrees, so it is excluded from the comparison.
    alternatives = {"Watts-Strogatz", "Erdős-Rényi", "Barabási-Albert"} - {name}
    assert min(probabilities[name, alternative] for alternative in alternatives) > 0.8


def test_graph_without_edges_reaches_only_seeds(rng, tmp_path):
    result = analyse_graph(nx.empty_graph(20, nx.DiGraph))
    assert [row["hubs"] for row in result.tables["seeds"]] == [0.1, 0.3, 0.5, 0.75]
    assert "isolated nodes    | 20" in result.write(tmp_path)
