"""Parsing and scoring untrusted files in child processes that may die. docs/limits.md describes the limits.

`calls` is the site's interface, and `pool` manages the processes. `child` and `operations` run in them, without Django.
"""
