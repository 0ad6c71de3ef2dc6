# Freehold and its workers on PostgreSQL and S3, behind Caddy. It needs three secrets in .env.
name: freehold

x-node: &node
  extends: { file: ../common.yaml, service: freehold }
  environment: &joining
    FREEHOLD_DATABASE: postgresql://freehold:${POSTGRES_PASSWORD:?Set it in .env}@postgres/freehold
    FREEHOLD_MACHINE_SECRET: ${FREEHOLD_MACHINE_SECRET:?Set it in .env}
  depends_on:
    postgres: { condition: service_healthy }
    s3: { condition: service_healthy }

services:
  freehold:
    <<: *node
    environment:
      <<: *joining
      S3_ACCESS_KEY: freehold
      S3_SECRET_KEY: ${S3_SECRET_KEY:?Set it in .env}
    volumes:
      - home:/var/lib/freehold
      - backups:/var/backups/freehold
      - ./freehold.toml:/var/lib/freehold/freehold.toml:ro

  worker:
    <<: *node
    command: [worker, --host, 0.0.0.0, --port, "8420"]
    # Each worker has a home of its own, which holds only copies.
    volumes: [/var/lib/freehold]
    deploy: { replicas: 2 }

  caddy:
    extends: { file: ../common.yaml, service: caddy }
    volumes:
      - ../../Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data

  postgres:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    # Each process can take 21 connections.
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: freehold
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes: ["database:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, which is closed while the image sets the database up.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, freehold]
      interval: 5s
      start_period: 2m

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    entrypoint: [weed]
    # Only S3 asks for a key, so its other parts stay on its own loopback.
    command: >-
      server -dir=/data -ip=127.0.0.1 -volume.max=0 -master.volumeSizeLimitMB=1024
      -master.telemetry=false -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: freehold
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?Set it in .env}
    volumes: ["objects:/data"]
    healthcheck:
      # It makes the bucket too, the first time.
      test:
        - CMD-SHELL
        - >-
          echo s3.bucket.list | weed shell | grep -qw freehold
          || { echo s3.bucket.create -name freehold | weed shell; false; }
      interval: 10s
      start_period: 2m

networks:
  default:
    ipam:
      # The same as trusted_proxies in freehold.toml.
      config: [{ subnet: 172.29.84.0/24 }]

volumes:
  home:
  backups:
  certificates:
  database:
  objects:
