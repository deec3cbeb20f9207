"""Task bundles, corpus importers, validation and scoring. Nothing here depends on Django, Docker or torch."""
