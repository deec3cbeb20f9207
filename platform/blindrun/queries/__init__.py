"""Read-only queries that return what one user may see: leaderboards, runs, comparisons and the leak budget."""
