"""State changes. Each service checks the user's permission, validates its input and writes in one transaction."""
