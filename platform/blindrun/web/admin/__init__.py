"""The site admin's pages: users, workers, resource classes and usage."""
