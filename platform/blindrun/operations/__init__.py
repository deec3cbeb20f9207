"""Site operations: migration, production checks, health checks, metrics, `doctor`, backup and restore."""
