"""Creating, validating and cancelling submissions, and selecting the final ones."""
