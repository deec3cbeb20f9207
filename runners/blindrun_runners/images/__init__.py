"""Container images: references, archive validation and writing, and building, loading and pushing."""
