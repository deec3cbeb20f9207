"""`blindrun-baseline reproduce`: runs an experiment file resumably, and scores the runs as the site does."""
