"""Sources: the importers behind `blindrun prepare`, which convert a corpus into a task bundle."""
