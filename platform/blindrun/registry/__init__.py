"""The Docker registry client and token signing. A submitted image is copied into the site's blob storage."""
