"""Creating and changing a task: its bundle, content, splits, phases, roles and downloads."""
