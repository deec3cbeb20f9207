"""The relay, which passes a run's stateless calls to a model endpoint. It knows nothing of containers."""
