"""Content-addressed blob storage on disk or in S3, and its garbage collection."""
