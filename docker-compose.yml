# Three etcd members, three replicas and the local cluster, on one machine. See docs/install.md.
#
#   export BERTH_TOKEN=$(openssl rand -hex 24)
#   docker compose up --build --wait
#   docker compose exec -T berth-1 berth run --wait - < examples/web.yaml
name: berth

x-confined: &confined
  restart: unless-stopped
  init: true
  user: "10001:10001"
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-probe: &probe {interval: 5s, timeout: 5s, retries: 3, start_period: 1m}

# etcd has no network. It listens on Unix sockets, in a volume that only it and the replicas mount.
x-etcd: &etcd
  <<: *confined
  build: {context: ., target: etcd}
  network_mode: none
  # A member that was killed leaves its client socket behind, and would refuse to start beside it.
  entrypoint: [sh, -c, 'rm -f "$$ETCD_NAME:2379" && exec etcd']
  working_dir: /run/etcd # etcd takes unix://NAME:NUMBER as a file here
  healthcheck: {<<: *probe, test: [CMD, etcdctl, endpoint, health]}

x-etcd-settings: &etcd-settings
  ETCD_DATA_DIR: /data/etcd
  ETCD_INITIAL_CLUSTER: etcd-1=unix://etcd-1:2380,etcd-2=unix://etcd-2:2380,etcd-3=unix://etcd-3:2380
  ETCD_AUTO_COMPACTION_MODE: periodic
  ETCD_AUTO_COMPACTION_RETENTION: 5m
  ETCD_ENABLE_GRPC_GATEWAY: "false"
  ETCD_LOGGER: zap

x-berth: &berth
  <<: *confined
  build: {context: ., target: berth}

x-replica: &replica
  <<: *berth
  command: [server]
  network_mode: service:network
  # A replica answers a read only when it has caught up with etcd.
  healthcheck: {<<: *probe, test: [CMD, berth, rack, list]}

x-replica-settings: &replica-settings
  BERTH_TOKEN: ${BERTH_TOKEN:?set it to a long random string, such as the output of openssl rand -hex 24}
  BERTH_SERVER_ETCD: unix:///run/etcd/etcd-1:2379,unix:///run/etcd/etcd-2:2379,unix:///run/etcd/etcd-3:2379
  # A published port must listen beyond the container's loopback. The host publishes it on its own loopback only.
  BERTH_SERVER_ALLOW_PLAINTEXT: "true"

x-on-local: &on-local
  <<: *replica
  volumes: ["etcd-sockets:/run/etcd", "cluster-secret:/run/mesos:ro"]
  depends_on:
    <<: &store
      etcd-1: {condition: service_healthy}
      etcd-2: {condition: service_healthy}
      etcd-3: {condition: service_healthy}
    cluster: {condition: service_healthy}

x-local-settings: &local-settings
  <<: *replica-settings
  BERTH_SERVER_MESOS: http://127.0.0.1:5050
  BERTH_SERVER_MESOS_PRINCIPAL: berth
  BERTH_SERVER_MESOS_SECRET_FILE: /run/mesos/secret

x-on-mesos: &on-mesos
  <<: *replica
  profiles: [mesos]
  volumes:
    - etcd-sockets:/run/etcd
    - ${BERTH_MESOS_SECRET_FILE:-/dev/null}:/etc/berth/mesos-secret:ro
    - ${BERTH_MESOS_CA:-/dev/null}:/etc/berth/mesos-ca.pem:ro
  depends_on: *store

x-mesos-settings: &mesos-settings
  <<: *replica-settings
  BERTH_SERVER_ETCD_PREFIX: /berth-on-mesos/ # apart from the local cluster's jobs
  BERTH_SERVER_MESOS: ${BERTH_MESOS:-}
  BERTH_SERVER_MESOS_PRINCIPAL: ${BERTH_MESOS_PRINCIPAL:-}
  BERTH_SERVER_MESOS_SECRET_FILE: ${BERTH_MESOS_SECRET_FILE:+/etc/berth/mesos-secret}
  BERTH_SERVER_MESOS_CA: ${BERTH_MESOS_CA:+/etc/berth/mesos-ca.pem}
  BERTH_SERVER_ROLES: ${BERTH_ROLES:-}
  BERTH_SERVER_FRAMEWORK_NAME: ${BERTH_FRAMEWORK_NAME:-}

services:
  # The local cluster listens only on loopback, so it and the replicas share one network namespace.
  # This service only holds it, so that any other can be killed and restarted.
  network:
    <<: *berth
    entrypoint: [sleep, infinity]
    ports:
      - 127.0.0.1:7070-7072:7070-7072
      - 127.0.0.1:7080-7082:7080-7082

  etcd-1:
    <<: *etcd
    volumes: ["etcd-sockets:/run/etcd", "etcd-1:/data"]
    environment:
      <<: *etcd-settings
      ETCD_NAME: etcd-1
      ETCD_LISTEN_CLIENT_URLS: &client-1 unix://etcd-1:2379
      ETCD_ADVERTISE_CLIENT_URLS: *client-1
      ETCDCTL_ENDPOINTS: *client-1
      ETCD_LISTEN_PEER_URLS: &peer-1 unix://etcd-1:2380
      ETCD_INITIAL_ADVERTISE_PEER_URLS: *peer-1
  etcd-2:
    <<: *etcd
    volumes: ["etcd-sockets:/run/etcd", "etcd-2:/data"]
    environment:
      <<: *etcd-settings
      ETCD_NAME: etcd-2
      ETCD_LISTEN_CLIENT_URLS: &client-2 unix://etcd-2:2379
      ETCD_ADVERTISE_CLIENT_URLS: *client-2
      ETCDCTL_ENDPOINTS: *client-2
      ETCD_LISTEN_PEER_URLS: &peer-2 unix://etcd-2:2380
      ETCD_INITIAL_ADVERTISE_PEER_URLS: *peer-2
  etcd-3:
    <<: *etcd
    volumes: ["etcd-sockets:/run/etcd", "etcd-3:/data"]
    environment:
      <<: *etcd-settings
      ETCD_NAME: etcd-3
      ETCD_LISTEN_CLIENT_URLS: &client-3 unix://etcd-3:2379
      ETCD_ADVERTISE_CLIENT_URLS: *client-3
      ETCDCTL_ENDPOINTS: *client-3
      ETCD_LISTEN_PEER_URLS: &peer-3 unix://etcd-3:2380
      ETCD_INITIAL_ADVERTISE_PEER_URLS: *peer-3

  # Tasks run in this container, which has neither the token nor etcd's sockets.
  cluster:
    <<: *berth
    command: [local, "--listen=127.0.0.1:5050", --secret-file=/run/mesos/secret, --dir=/data/agents]
    network_mode: service:network
    volumes: ["cluster:/data", "cluster-secret:/run/mesos"]
    tmpfs: [/tmp]
    healthcheck:
      <<: *probe
      test: [CMD, berth, local, --check, "--listen=127.0.0.1:5050", --secret-file=/run/mesos/secret]

  berth-1:
    <<: *on-local
    environment:
      <<: *local-settings
      BERTH_SERVER_ID: berth-1
      BERTH_SERVER_LISTEN: 0.0.0.0:7070
      BERTH_SERVER_ADVERTISE: &berth-1 http://127.0.0.1:7070
      BERTH_ADDR: *berth-1
  berth-2:
    <<: *on-local
    environment:
      <<: *local-settings
      BERTH_SERVER_ID: berth-2
      BERTH_SERVER_LISTEN: 0.0.0.0:7071
      BERTH_SERVER_ADVERTISE: &berth-2 http://127.0.0.1:7071
      BERTH_ADDR: *berth-2
  berth-3:
    <<: *on-local
    environment:
      <<: *local-settings
      BERTH_SERVER_ID: berth-3
      BERTH_SERVER_LISTEN: 0.0.0.0:7072
      BERTH_SERVER_ADVERTISE: &berth-3 http://127.0.0.1:7072
      BERTH_ADDR: *berth-3

  # The profile "mesos": BERTH_MESOS=http://MASTER:5050 docker compose up --wait mesos-1 mesos-2 mesos-3
  mesos-1:
    <<: *on-mesos
    environment:
      <<: *mesos-settings
      BERTH_SERVER_ID: mesos-1
      BERTH_SERVER_LISTEN: 0.0.0.0:7080
      BERTH_SERVER_ADVERTISE: &mesos-1 http://127.0.0.1:7080
      BERTH_ADDR: *mesos-1
  mesos-2:
    <<: *on-mesos
    environment:
      <<: *mesos-settings
      BERTH_SERVER_ID: mesos-2
      BERTH_SERVER_LISTEN: 0.0.0.0:7081
      BERTH_SERVER_ADVERTISE: &mesos-2 http://127.0.0.1:7081
      BERTH_ADDR: *mesos-2
  mesos-3:
    <<: *on-mesos
    environment:
      <<: *mesos-settings
      BERTH_SERVER_ID: mesos-3
      BERTH_SERVER_LISTEN: 0.0.0.0:7082
      BERTH_SERVER_ADVERTISE: &mesos-3 http://127.0.0.1:7082
      BERTH_ADDR: *mesos-3

volumes:
  etcd-1:
  etcd-2:
  etcd-3:
  etcd-sockets:
  cluster:
  cluster-secret:
