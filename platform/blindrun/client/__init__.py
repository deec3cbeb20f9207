"""The API client behind the `blindrun` commands. It does not import Django."""
