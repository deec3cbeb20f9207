"""Synthetic bundles: texts in which two words determine the label, and a network of two communities."""

import networkx as nx

from blindrun_tasks.sources.catalogue import Options, prepare
from tests.support.tiny_models import generate_texts
from tests.tasks.bundles import write_lines


def create_keyword_bundle(directory, text_count=240):
    """Create a bundle of `text_count` texts whose keywords determine the label, and return its path."""
    texts, labels = generate_texts(text_count)
    rows = ({"text": text, "label": label} for text, label in zip(texts, labels, strict=True))
    table = write_lines(directory / "texts.jsonl", rows)
    prepare("table", table, directory / "bundle", Options(positive=("1",), test_share=0.3, public_labels=True))
    return directory / "bundle"


def create_community_bundle(directory, user_count=120):
    """Create a network bundle in which only the edges determine the label, and return its path."""
    graph = nx.planted_partition_graph(2, user_count // 2, 0.2, 0.01, seed=0)
    user_ids = {node: f"u{node * 7919 % 1009}" for node in graph}
    rows = (
        {"id": user_ids[node], "text": f"post {user_ids[node]}", "label": str(node * 2 // user_count)} for node in graph
    )
    write_lines(directory / "net/users.jsonl", rows)
    write_lines(directory / "net/edges.jsonl", ({"source": user_ids[a], "target": user_ids[b]} for a, b in graph.edges))
    prepare("network", directory / "net", directory / "network", Options(test_share=0.4))
    return directory / "network"
