# The example `accounts` as a service: a front, any number of workers, and PostgreSQL. `deploy/service` drives it.
#
# The front has rank 0, which answers at the one published port, and supervises the job.

x-node: &node
  image: ${IMAGE:-ranktor-accounts}
  init: true
  shm_size: ${SHM_SIZE:-1gb}
  security_opt: ["no-new-privileges:true"]
  volumes:
    - keys:/home/ranktor/.ssh
  secrets: [password]

services:
  front:
    <<: *node
    restart: unless-stopped
    entrypoint: [ranktor-keys, ranktor-launch]
    command:
      - accounts
      - --serve=0.0.0.0:8080
      - --store=postgres://accounts@database/accounts
      - --password-file=/run/secrets/password
      - --log-json
    environment:
      PROJECT: ${COMPOSE_PROJECT_NAME:-accounts}
      WORKERS: ${WORKERS:-2}
      HAS_RANKS: "on"
      SLOTS: ${SLOTS:-1}
      WORKER_WAIT: ${WORKER_WAIT:-60}
      WORKER_TIMEOUT: ${WORKER_TIMEOUT:-30}
      RESTARTS: ${RESTARTS:-10}
      OMPI_MCA_pml: ob1
      OMPI_MCA_btl: self,vader,tcp
    ports: ["${LISTEN:-127.0.0.1:8080}:8080"]
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, bash, -c, 'exec 3<>/dev/tcp/127.0.0.1/8080 && printf "GET /healthz HTTP/1.0\r\n\r\n" >&3 && head -n 1 <&3 | grep -q " 200 "']
      interval: 2s
      timeout: 10s
      start_period: 60s
    depends_on:
      worker: {condition: service_started}
      database: {condition: service_healthy}

  worker:
    <<: *node
    restart: unless-stopped
    command: [ranktor-keys, /usr/sbin/sshd, -D, -e]

  database:
    image: ${POSTGRES_IMAGE:-postgres:17}
    restart: unless-stopped
    environment:
      POSTGRES_USER: accounts
      POSTGRES_PASSWORD_FILE: /run/secrets/password
    secrets: [password]
    volumes:
      - data:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=accounts]
      interval: 2s
      start_period: 60s

secrets:
  password:
    file: ${PASSWORD_FILE:?deploy/service sets it}

volumes:
  data:
  # In memory, so the key is gone with the last container.
  keys:
    driver_opts:
      type: tmpfs
      device: tmpfs
      o: size=1m,uid=10001,gid=10001,mode=0700
