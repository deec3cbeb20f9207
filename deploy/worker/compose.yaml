# A worker, on a dedicated machine. It reads /etc/blindrun/worker.env and /etc/blindrun/broker.crt.
#   docker compose up --detach --build
# For GPUs, add: -f compose.yaml -f compose.gpu.yaml
name: blindrun-worker

services:
  worker:
    image: blindrun
    pull_policy: never
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
      args: {BASE: "${PYTHON_IMAGE:-python:3.15-slim}"}
    command: [sh, -c, 'mkdir -p "$$TMPDIR" && exec blindrun worker $$WORKER_OPTIONS']
    # A worker identifies its stale resources by its host name, which Docker would change with each new container.
    hostname: blindrun-worker
    restart: unless-stopped
    init: true
    stop_grace_period: 1m
    # It uses the engine's socket, so it is the one container that stays outside the user namespace.
    user: root
    userns_mode: host
    security_opt: ["no-new-privileges:true"]
    env_file: ${WORKER_CONFIG:-/etc/blindrun}/worker.env
    environment:
      BLINDRUN_HOME: ${WORKER_HOME:-/var/lib/blindrun-worker}
      BLINDRUN_LOG_FORMAT: json
      TMPDIR: ${WORKER_HOME:-/var/lib/blindrun-worker}/tmp
    volumes:
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      - ${WORKER_CONFIG:-/etc/blindrun}/broker.crt:/etc/blindrun/broker.crt:ro
      # The engine mounts cached data into runs by its path on the host, so the path must be the same in here.
      - ${WORKER_HOME:-/var/lib/blindrun-worker}:${WORKER_HOME:-/var/lib/blindrun-worker}
    logging:
      driver: json-file
      options: {max-size: 20m, max-file: "5"}
