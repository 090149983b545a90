# docker compose up --detach --wait
# docker compose exec tiltcert tiltcert keys first
x-logging: &logging
  driver: local
  options: {max-size: 20m, max-file: "5"}

services:
  tiltcert:
    build: .
    restart: unless-stopped
    stop_grace_period: 2m
    mem_limit: 8g
    logging: *logging
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      TILTCERT_DATABASE_URL: postgresql://service@/tiltcert?host=/var/run/postgresql
    volumes:
      - keys:/data
      - socket:/var/run/postgresql
    depends_on:
      role:
        condition: service_completed_successfully

  role:
    image: postgres:17
    user: postgres
    network_mode: none
    command: psql --username tiltcert --set ON_ERROR_STOP=1 --file /deploy/service-role.sql
    volumes:
      - ./deploy:/deploy:ro
      - socket:/var/run/postgresql
    depends_on:
      postgres:
        condition: service_healthy

  # Postgres has no network at all. Only the service can reach its socket, so there is no password to keep.
  postgres:
    image: postgres:17
    restart: unless-stopped
    network_mode: none
    mem_limit: 2g
    logging: *logging
    command: postgres -c hba_file=/deploy/pg_hba.conf -c ident_file=/deploy/pg_ident.conf
    environment:
      POSTGRES_USER: tiltcert
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - ./deploy:/deploy:ro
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
