"""Model endpoints: an admin registers them, organisers offer them, and the queue schedules their runs."""
