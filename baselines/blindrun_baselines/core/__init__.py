"""Errors, options, console output and the loading of user code."""
