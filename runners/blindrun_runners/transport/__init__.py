"""Communication between the site and its workers: protocol schemas, the Celery broker and HTTP helpers."""
