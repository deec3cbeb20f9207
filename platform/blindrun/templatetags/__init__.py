"""Template tags and filters, which every template has without `load`."""
