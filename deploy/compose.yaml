# A complete site on one machine. Run ./configure.sh first; docs/deployment.md explains the rest.
name: blindrun

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 20m, max-file: "5"}

x-blindrun: &blindrun
  <<: *service
  image: blindrun
  pull_policy: never
  init: true
  read_only: true
  cap_drop: [ALL]
  env_file: .env
  environment:
    BLINDRUN_PRODUCTION: "true"
    BLINDRUN_SITE_URL: https://${SITE_HOST:?run ./configure.sh first}
    BLINDRUN_DATABASE_URL: postgres://blindrun:${POSTGRES_PASSWORD:?}@postgres/blindrun
    BLINDRUN_BROKER_URL: redis://site:${REDIS_SITE_PASSWORD:?}@redis:6379/0
    BLINDRUN_REGISTRY_URL: https://${SITE_HOST}
    BLINDRUN_REGISTRY_INTERNAL_URL: http://registry:5000
  # /tmp is a volume, because bundles of several GB are unpacked there.
  volumes: ["home:/data", "certificate:/certificate", /tmp]

x-after-setup: &after-setup
  depends_on:
    setup: {condition: service_completed_successfully}

services:
  setup:
    <<: *blindrun
    restart: "no"
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args: {BASE: "${PYTHON_IMAGE:-python:3.15-slim}"}
    command: [sh, -c, "blindrun migrate && blindrun manage registry_certificate /certificate/token.pem"]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}

  site:
    <<: [*blindrun, *after-setup]
    command: [blindrun, web, --host, 0.0.0.0]
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health/ready')"]
      interval: 30s
      timeout: 20s
      start_period: 30s

  site-worker:
    <<: [*blindrun, *after-setup]
    command: [blindrun, jobs]
    stop_grace_period: 1m

  postgres:
    <<: *service
    image: postgres:17
    environment:
      POSTGRES_USER: blindrun
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    shm_size: 256m
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the temporary server that initialises a new database listens only on the Unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, blindrun]
      interval: 2s
      retries: 60

  redis:
    <<: *service
    image: redis:7
    command: [redis-server, /etc/redis/redis.conf]
    # Only the TLS port is published.
    ports: ["${BROKER_ADDRESS:-0.0.0.0}:6380:6380"]
    volumes:
      - ./redis.conf:/etc/redis/redis.conf:ro
      - ./private/redis:/etc/redis/private:ro

  registry:
    <<: [*service, *after-setup]
    image: registry:2.8
    entrypoint: [sh, /registry.sh]
    command: [/etc/docker/registry/config.yml, /var/lib/registry]
    environment:
      REGISTRY_AUTH: token
      REGISTRY_AUTH_TOKEN_REALM: https://${SITE_HOST}/registry/token
      REGISTRY_AUTH_TOKEN_SERVICE: blindrun-registry
      REGISTRY_AUTH_TOKEN_ISSUER: blindrun
      REGISTRY_AUTH_TOKEN_ROOTCERTBUNDLE: /certificate/token.pem
      REGISTRY_HTTP_RELATIVEURLS: "true"
      REGISTRY_HTTP_SECRET: ${REGISTRY_HTTP_SECRET:?}
      REGISTRY_STORAGE_REDIRECT_DISABLE: "true"
      REGISTRY_STORAGE_DELETE_ENABLED: "true"
      REGISTRY_LOG_FORMATTER: json
      REGISTRY_LOG_LEVEL: error
      REGISTRY_LOG_ACCESSLOG_DISABLED: "true"
    volumes: ["registry:/var/lib/registry", "certificate:/certificate:ro", "./registry.sh:/registry.sh:ro"]

  proxy:
    <<: *service
    image: caddy:2
    environment:
      SITE_HOST: ${SITE_HOST}
    ports: ["80:80", "443:443"]
    networks: [default, public]
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - ./private/proxy:/etc/caddy/private/proxy:ro
      - proxy:/data

networks:
  # Docker relays IPv6 connections to a container without an IPv6 address from its own IPv4 gateway address, so all
  # IPv6 clients would share one rate limit. With an IPv6 address it uses NAT, which keeps the client's address.
  public:
    enable_ipv6: ${PROXY_IPV6:-true}

volumes:
  home:
  database:
  registry:
  certificate:
  proxy:
