"""Precomputing the predictions of a bundle's baselines, outside the sandbox."""
