"""Metrics, confidence intervals and significance tests on arrays, with no file access."""
