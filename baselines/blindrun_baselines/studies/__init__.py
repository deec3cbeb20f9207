"""The `keywords` and `analyse` commands, keyword evaluation, and the aggregation of scores over runs."""
