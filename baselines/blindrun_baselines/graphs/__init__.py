"""Graphs of texts and users, and graph neural networks."""
