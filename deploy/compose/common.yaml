# What the two compose files extend.
services:
  freehold:
    # Build it first, from deploy/Containerfile.
    image: freehold
    pull_policy: never
    restart: unless-stopped
    # Keep this above cluster.drain_seconds.
    stop_grace_period: 45s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt:
      - no-new-privileges:true
      # The sandbox makes namespaces, mounts in them, and needs a /proc with nothing covered.
      # Without these three, Freehold runs with its shell and its browser off.
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8420/healthz"]
      # The first start downloads a model.
      start_period: 30m

  caddy:
    image: caddy:2
    restart: unless-stopped
    environment:
      FREEHOLD_SITE: ${FREEHOLD_SITE:-localhost}
      FREEHOLD_UPSTREAM: freehold:8420
    ports: ["80:80", "443:443", "443:443/udp"]
