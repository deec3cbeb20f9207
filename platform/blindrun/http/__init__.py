"""HTTP middleware and request helpers that the pages and the API share."""
