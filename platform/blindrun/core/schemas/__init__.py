"""API request and response schemas, shared by the site and the client. They do not import Django."""
