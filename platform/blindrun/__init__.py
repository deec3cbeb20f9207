"""The Blindrun site and the `blindrun` command."""
