"""Saved format 2, which stores values as JSON and arrays under stable names, and the migration from format 1."""

FORMAT_VERSION = 2
