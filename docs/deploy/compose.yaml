# docker compose -f docs/deploy/compose.yaml up
services:
  shop:
    image: python:3.13-slim
    command: [python, /examples/shop.py, "8000"]
    volumes: ["../examples:/examples:ro"]

  stillframe:
    build: {context: ../.., dockerfile: docs/deploy/Containerfile}
    command: [agent, --match, 'shop\.py', --store, /profiles, --container, shop]
    pid: service:shop
    cap_drop: [ALL]
    # DAC_READ_SEARCH shows what another user's threads wait for. See deploy.md for what else it grants.
    cap_add: [SYS_PTRACE, DAC_READ_SEARCH]
    read_only: true
    # The agent is killed when the shop ends, because it runs in the shop's PID namespace.
    restart: unless-stopped
    volumes: ["profiles:/profiles"]

volumes:
  profiles:
