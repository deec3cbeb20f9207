"""Archiving and deleting tasks, test sets, submissions and accounts, and erasing their files."""
