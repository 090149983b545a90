# docker compose up --detach --wait
# docker compose exec tiltcert tiltcert keys first
services:
  tiltcert:
    build: .
    restart: unless-stopped
    stop_grace_period: 2m
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      TILTCERT_DATABASE_URL: postgresql://tiltcert@/tiltcert?host=/var/run/postgresql
    volumes:
      - keys:/data
      - socket:/var/run/postgresql
    depends_on:
      postgres:
        condition: service_healthy

  # Postgres has no network at all. Only the service can reach its socket, so there is no password to keep.
  postgres:
    image: postgres:17
    restart: unless-stopped
    network_mode: none
    environment:
      POSTGRES_USER: tiltcert
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - database:/var/lib/postgresql/data
      - socket:/var/run/postgresql
    healthcheck:
      # By its own loopback, where the temporary server of the first start does not listen.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "tiltcert"]
      interval: 2s
      retries: 30

volumes:
  database:
  keys:
  socket:
