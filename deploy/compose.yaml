# A launcher and any number of workers, on a network of their own with no way out or in. `deploy/cluster` drives it.

x-node: &node
  image: ${IMAGE:-ranktor}
  init: true
  shm_size: ${SHM_SIZE:-1gb}
  security_opt: ["no-new-privileges:true"]
  volumes:
    - keys:/home/ranktor/.ssh
    - checkpoints:/work

services:
  worker:
    <<: *node
    command: [ranktor-keys, /usr/sbin/sshd, -D, -e]

  launcher:
    <<: *node
    entrypoint: [ranktor-keys, ranktor-launch]
    command: [ranktor, doctor]
    environment:
      PROJECT: ${COMPOSE_PROJECT_NAME:-ranktor}
      WORKERS: ${WORKERS:-2}
      SLOTS: ${SLOTS:-1}
      WORKER_WAIT: ${WORKER_WAIT:-60}
      WORKER_TIMEOUT: ${WORKER_TIMEOUT:-30}
      RESTARTS: ${RESTARTS:-10}
      OMPI_MCA_pml: ob1
      OMPI_MCA_btl: self,vader,tcp

networks:
  default:
    internal: true

volumes:
  checkpoints:
  # In memory, so the key is gone with the last container.
  keys:
    driver_opts:
      type: tmpfs
      device: tmpfs
      o: size=1m,uid=10001,gid=10001,mode=0700
