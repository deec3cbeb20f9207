"""Errors, schemas, logging and the data directory: what the site and the client share. It imports no Django."""
