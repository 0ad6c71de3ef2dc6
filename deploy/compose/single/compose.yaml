# One Freehold on SQLite, behind Caddy.
name: freehold

services:
  freehold:
    extends: { file: ../common.yaml, service: freehold }
    volumes:
      - home:/var/lib/freehold
      - backups:/var/backups/freehold
      - ./freehold.toml:/var/lib/freehold/freehold.toml:ro

  caddy:
    extends: { file: ../common.yaml, service: caddy }
    volumes:
      - ../../Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data

networks:
  default:
    ipam:
      # The same as trusted_proxies in freehold.toml.
      config: [{ subnet: 172.29.84.0/24 }]

volumes:
  home:
  backups:
  certificates:
