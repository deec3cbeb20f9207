"""Sources for general formats: tables, user networks, and bias tasks derived from a bundle."""
