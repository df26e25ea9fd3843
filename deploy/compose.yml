# docker compose --env-file /etc/risiti.env -f deploy/compose.yml up -d
name: risiti

services:
  risiti:
    build: ..
    init: true
    restart: unless-stopped
    stop_grace_period: 90s
    ports: ["127.0.0.1:8000:8000"]  # For the reverse proxy on this host.
    environment:
      RISITI_PUBLIC_URL: ${RISITI_PUBLIC_URL:?such as https://pay.example.com}
      RISITI_SECRET_KEY: ${RISITI_SECRET_KEY:?make one with openssl rand -hex 32}
      RISITI_SPARE_SECRET_KEY: ${RISITI_SPARE_SECRET_KEY:-}
      RISITI_METRICS_TOKEN: ${RISITI_METRICS_TOKEN:-}
      RISITI_DATABASE_URL: postgresql://risiti:${POSTGRES_PASSWORD:?make one with openssl rand -hex 16}@postgres/risiti
      RISITI_TRUSTED_PROXIES: 172.29.84.1/32  # The host, as the container sees it.
    volumes: ["files:/var/lib/risiti"]
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: postgres:15
    restart: unless-stopped
    shm_size: 256m
    environment:
      POSTGRES_USER: risiti
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?make one with openssl rand -hex 16}
      POSTGRES_INITDB_ARGS: --data-checksums
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=risiti"]
      interval: 2s
      retries: 60

networks:
  default:
    ipam:
      config: [{subnet: 172.29.84.0/24, gateway: 172.29.84.1}]

volumes:
  database:
  files:
