"""Container execution: the sandbox, image archives, the worker and machine provisioning. All use of Docker is here."""
