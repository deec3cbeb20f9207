"""The storage and the worker time that each team uses, and their limits.

Nothing that a hidden run controls is counted: its output size, log size and runtime would be channels to its team. The
cap on hidden containers bounds them instead.
"""
