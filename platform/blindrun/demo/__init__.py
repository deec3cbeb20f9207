"""`blindrun demo`: a local site with sample tasks, workers and baselines."""
