# Beacon on one machine. No secret has a default: docs/operations.md shows how to make them.
name: beacon

x-environment: &environment
  DATABASE_URL: postgresql://beacon:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/beacon
  REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
  BEACON_KEY: ${BEACON_KEY:?set it in .env}
  BEACON_API_TOKEN: ${BEACON_API_TOKEN:?set it in .env}
  BEACON_ADMIN_TOKEN: ${BEACON_ADMIN_TOKEN:?set it in .env}

x-beacon: &beacon
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file: [{path: .env, required: false}]   # for providers' credentials
  environment: *environment
  volumes:
    - {type: bind, source: "${BEACON_FOLDER:-./deploy}", target: /config, read_only: true}
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-timing: &timing {interval: 30s, timeout: 20s, start_period: 60s}

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    command: [postgres, -c, max_connections=200]
    environment:
      POSTGRES_USER: beacon
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, which stays shut while the image sets up a new database.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, beacon]
      interval: 5s
      start_period: 60s

  redis:
    image: redis:8
    restart: unless-stopped
    # Nothing is saved: PostgreSQL holds all the work.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s

  migrate:
    <<: *beacon
    command: [beacon, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  worker:
    <<: *beacon
    command: [celery, -A, beacon, worker]
    stop_grace_period: 70s   # a batch takes a lease at most, and is killed after two
    healthcheck:
      <<: *timing
      test: [CMD-SHELL, "celery -A beacon inspect ping --timeout 10 --destination celery@$$(uname -n)"]

  beat:
    <<: *beacon
    command: [celery, -A, beacon, beat]
    environment:
      <<: *environment
      BEACON_BEAT_FILE: /tmp/beat
    healthcheck:
      <<: *timing
      test: [CMD-SHELL, 'find "$$BEACON_BEAT_FILE" -mmin -1 | grep -q .']

  web:
    <<: *beacon
    command: [beacon, serve, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:${WEB_PORT:-8000}:8000"]
    stop_grace_period: 15s
    healthcheck:
      <<: *timing
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]

  flower:
    <<: *beacon
    command: [celery, -A, beacon, flower]
    environment:
      <<: *environment
      FLOWER_ADDRESS: 0.0.0.0
      FLOWER_PORT: "5555"
      FLOWER_BASIC_AUTH: admin:${BEACON_ADMIN_TOKEN:?set it in .env}
      FLOWER_READ_ONLY: "true"
    ports: ["127.0.0.1:5555:5555"]
    healthcheck:
      <<: *timing
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5555/healthcheck')"]

volumes:
  postgres:
