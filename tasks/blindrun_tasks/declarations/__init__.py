"""Declarations of the task kinds and metrics, which all other code queries in place of comparing their names.

This package imports only the standard library: validating task.yaml must not load numpy, and the small baseline image
has no pydantic. A declaration therefore refers to a function as a "module:function" string.
"""
