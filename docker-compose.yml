# Copy .env.example to .env and fill it in. docs/operations.md has the rest.
name: loomsc

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  cap_drop: [ALL]
  logging: {driver: local}  # Unlike the default, it rotates.

x-process: &process
  <<: *service
  build: {context: ., dockerfile: docker/Dockerfile}
  user: loomsc
  init: true
  stop_grace_period: 20s
  env_file: [{path: .env, required: false}]
  environment:
    LOOMSC_API_KEYS: ${LOOMSC_API_KEYS:?set it in .env}
    LOOMSC_DATABASE_URL: postgresql://loomsc@postgres:5432/loomsc
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    LOOMSC_BROKER_URL: redis://redis:6379/0
    LOOMSC_BROKER_PASSWORD: ${REDIS_PASSWORD:?set it in .env}
    LOOMSC_STORAGE_URL: ${LOOMSC_STORAGE_URL:-file:///var/lib/loomsc/files}
    LOOMSC_DATA_DIR: /var/lib/loomsc/data
    HF_HOME: /var/lib/loomsc/models
  volumes: ["files:/var/lib/loomsc/files", "models:/var/lib/loomsc/models"]
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

x-check: &check
  interval: 10s
  timeout: 5s
  start_period: 2m

x-worker: &worker
  <<: *process
  healthcheck:
    <<: *check
    # A worker touches this file after each heartbeat.
    test: [CMD-SHELL, "find /var/lib/loomsc/data/*.alive -mmin -1 | grep -q ."]

services:
  api:
    <<: *process
    command: [loomsc, api, --host, 0.0.0.0, --port, "8000"]
    ports: ["${API_ADDRESS:-127.0.0.1:8000}:8000"]
    healthcheck:
      <<: *check
      test:
        - CMD
        - python
        - -c
        - import httpx; httpx.get("http://127.0.0.1:8000/healthz", trust_env=False).raise_for_status()

  light-worker:
    <<: *worker
    command: [loomsc, worker, --queue, light]

  cpu-worker:
    <<: *worker
    command: [loomsc, worker, --queue, train]
    deploy: {replicas: "${CPU_WORKERS:-1}"}

  # Starts one training process for each visible GPU.
  gpu-worker:
    <<: *worker
    profiles: [gpu]
    command: [loomsc, worker, --queue, train]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  # Compose expands $NAME in a value of .env that is not single-quoted, which truncates a secret.
  # This service reads the file unexpanded and blocks the start. ${NAME} and $$ are deliberate.
  env-check:
    <<: *service
    image: redis:8  # Any image with a shell; this one is pulled anyway.
    user: redis
    restart: "no"
    network_mode: none
    env_file: [{path: .env, required: false, format: raw}]
    command:
      - sh
      - -c
      - |
        names=$$(env | sed 's/[$$][$$]//g' | grep -E "^\w+=([^'].*)?[$$][A-Za-z_]" | cut -d= -f1)
        for name in $$names; do
          echo "$$name in .env contains a dollar sign. Enclose the value in single quotes." >&2
        done
        test -z "$$names"

  postgres:
    <<: *service
    # Another major version cannot open this volume without a dump and restore.
    image: postgres:17
    user: postgres
    depends_on: {env-check: {condition: service_completed_successfully}}
    environment:
      POSTGRES_USER: loomsc
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *check
      # By TCP, since the image first starts a server on a socket alone, to set it up.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, loomsc]

  redis:
    <<: *service
    image: redis:8
    user: redis
    depends_on: {env-check: {condition: service_completed_successfully}}
    command:
      - redis-server
      - --bind
      - 0.0.0.0
      - --port
      - "6379"
      - --appendonly
      - "yes"
      - --requirepass
      - ${REDIS_PASSWORD:?set it in .env}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    volumes: ["redis:/data"]
    healthcheck:
      <<: *check
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]

volumes:
  files:
  models:
  postgres:
  redis:
