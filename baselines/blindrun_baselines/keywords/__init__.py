"""The thesis's keyword extractors. HMRF is in `blindrun_tasks`."""
