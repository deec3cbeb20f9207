"""The results pages: leaderboards, runs, comparisons and exports."""
