"""Teams: membership, admission to a phase, and the quota of hidden runs."""
