"""The options, data model, seeded sampling and holdout split that all sources use."""
