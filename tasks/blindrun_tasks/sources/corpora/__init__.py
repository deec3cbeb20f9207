"""Sources for published corpora, and the synthetic sample tasks."""
