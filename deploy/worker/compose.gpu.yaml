# The worker only lists the GPUs, through NVML. The engine gives each run its own.
# `compute` mounts libcuda, from which NVML reads the driver's CUDA version.
services:
  worker:
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu, compute, utility]}
