# A site on one machine: Mosquitto with TLS and accounts, the hub, and two emulated ARM nodes on a simulated bridge.
#   docker compose -f docker/compose.yaml up --build

x-confined: &confined
  user: "10001:10001"
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-hub-image: &hub-image
  build: {context: .., dockerfile: docker/hub.Dockerfile}

x-node: &node
  build: {context: .., dockerfile: docker/node.Dockerfile}
  command: run --config node.toml --replay signal.npy --rate 100 --unit m/s2 --channels z,y,x
  restart: unless-stopped
  depends_on:
    setup: {condition: service_completed_successfully}

services:
  setup:
    <<: [*confined, *hub-image]
    entrypoint: [sh, -ec]
    command:
      - |
        test -f site/server.crt || spanwatch site init site --address mosquitto --address localhost
        for n in 1 2; do
          test -f /nodes/$$n/node.toml || spanwatch enroll pier-$$n --site site --structure demo --out /nodes/$$n
          test -f /nodes/$$n/signal.npy || spanwatch simulate --out /nodes/$$n/signal.npy --seed $$n
        done
    # A new volume takes the owner of its mount point in the image, which has these two for the purpose.
    volumes: ["site:/data", "pier-1:/nodes/1", "pier-2:/nodes/2"]

  mosquitto:
    <<: *confined
    image: eclipse-mosquitto:2
    entrypoint: [mosquitto, -c, /data/site/mosquitto/mosquitto.conf]
    volumes: ["site:/data"]
    restart: unless-stopped
    depends_on:
      setup: {condition: service_completed_successfully}

  hub:
    <<: [*confined, *hub-image]
    volumes: ["site:/data"]
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      test: [CMD, env, SSL_CERT_FILE=site/ca.crt, python, -c, "import urllib.request as u; u.urlopen('https://localhost:8080/healthz')"]
    restart: unless-stopped
    depends_on: [mosquitto]

  pier-1:
    <<: [*confined, *node]
    platform: linux/arm64
    volumes: ["pier-1:/node"]

  pier-2:
    <<: [*confined, *node]
    platform: linux/arm/v7
    volumes: ["pier-2:/node"]

volumes:
  site:
  pier-1:
  pier-2:
