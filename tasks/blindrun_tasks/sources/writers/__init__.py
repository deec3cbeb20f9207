"""Bundle writers, which store a draft as a validated directory or zip file."""
