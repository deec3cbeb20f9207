"""Django management commands, which `blindrun manage` runs."""
