"""The container engine and its host: the Docker API, cgroup limits, isolation checks and NVIDIA GPUs."""
