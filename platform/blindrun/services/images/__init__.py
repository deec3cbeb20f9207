"""A team's container images: registration, resumable uploads and imports from a registry."""
