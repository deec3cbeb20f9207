"""Runs: their states, queue, worker slots, resources, scoring and leaderboard entries."""
