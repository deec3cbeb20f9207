"""A task's question-and-answer page: posting, moderation and notification."""
