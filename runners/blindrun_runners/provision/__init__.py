"""Machine provisioning: system packages, a private Docker engine and base images."""
