"""Access control: permissions, and the disclosure of scores, logs and timings."""
