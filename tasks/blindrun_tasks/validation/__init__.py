"""Validation of a bundle's data: consistency, label leaks, overlap with public data, and output limits."""
