"""Readers and writers of file formats: archives, tables, YAML and PAN's XML."""
