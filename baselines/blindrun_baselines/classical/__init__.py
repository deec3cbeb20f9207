"""Features, classifiers, cross-validation and a permutation test that need no torch."""
