"""Workers: their tokens, and the leases on the runs that they claim."""
