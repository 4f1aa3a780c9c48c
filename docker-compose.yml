# Three etcd members, three replicas and the local cluster, each in its own container. See docs/install.md.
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

x-probe: &probe {interval: 5s, timeout: 30s, retries: 3, start_period: 2m}

x-etcd: &etcd
  <<: *confined
  build: {context: ., target: etcd}
  networks: [store]
  depends_on:
    etcd-keys: {condition: service_completed_successfully}
  healthcheck: {<<: *probe, test: [CMD, etcdctl, endpoint, health]}

# Any user of a Linux host can reach a container's address, even on an internal network. So etcd demands certificates.
x-etcd-settings: &etcd-settings
  ETCD_DATA_DIR: /data/etcd
  ETCD_INITIAL_CLUSTER: etcd-1=https://etcd-1:2380,etcd-2=https://etcd-2:2380,etcd-3=https://etcd-3:2380
  ETCD_LISTEN_CLIENT_URLS: https://0.0.0.0:2379
  ETCD_LISTEN_PEER_URLS: https://0.0.0.0:2380
  ETCD_CLIENT_CERT_AUTH: "true"
  ETCD_TRUSTED_CA_FILE: /run/etcd/ca.pem
  ETCD_PEER_CLIENT_CERT_AUTH: "true"
  ETCD_PEER_TRUSTED_CA_FILE: /run/etcd/ca.pem
  ETCD_PRE_VOTE: "true" # a member that returns from a partition does not depose the leader
  ETCD_AUTO_COMPACTION_MODE: periodic
  ETCD_AUTO_COMPACTION_RETENTION: 5m
  ETCD_ENABLE_GRPC_GATEWAY: "false"
  ETCD_LOGGER: zap
  ETCDCTL_ENDPOINTS: https://localhost:2379
  ETCDCTL_CACERT: /run/etcd/ca.pem
  ETCDCTL_CERT: /run/etcd/berth.pem
  ETCDCTL_KEY: /run/etcd/berth-key.pem

x-berth: &berth
  <<: *confined
  build: {context: ., target: berth}

x-replica: &replica
  <<: *berth
  command: [server]
  networks: [default, store]
  # A replica answers a read only when it has caught up with etcd.
  healthcheck: {<<: *probe, test: [CMD, berth, rack, list]}

x-replica-settings: &replica-settings
  BERTH_TOKEN: ${BERTH_TOKEN:?set it to a long random string, such as the output of openssl rand -hex 24}
  BERTH_ADDR: http://127.0.0.1:7070 # for commands that are run in the container
  BERTH_SERVER_LISTEN: 0.0.0.0:7070
  # Its traffic stays on this machine: the host publishes the port on loopback only.
  BERTH_SERVER_ALLOW_PLAINTEXT: "true"
  BERTH_SERVER_ETCD: https://etcd-1:2379,https://etcd-2:2379,https://etcd-3:2379
  BERTH_SERVER_ETCD_CA: /run/etcd/ca.pem
  BERTH_SERVER_ETCD_CERT: /run/etcd/berth.pem
  BERTH_SERVER_ETCD_KEY: /run/etcd/berth-key.pem

x-on-local: &on-local
  <<: *replica
  volumes: ["etcd-keys:/run/etcd:ro", "cluster-secret:/run/mesos:ro"]
  depends_on:
    <<: &store
      etcd-1: {condition: service_healthy}
      etcd-2: {condition: service_healthy}
      etcd-3: {condition: service_healthy}
    cluster: {condition: service_healthy}

x-local-settings: &local-settings
  <<: *replica-settings
  BERTH_SERVER_MESOS: http://cluster:5050
  BERTH_SERVER_MESOS_PRINCIPAL: berth
  BERTH_SERVER_MESOS_SECRET_FILE: /run/mesos/secret

x-on-mesos: &on-mesos
  <<: *replica
  profiles: [mesos]
  volumes:
    - etcd-keys:/run/etcd:ro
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
  berth-1:
    <<: *on-local
    ports: ["127.0.0.1:7070:7070"]
    environment: {<<: *local-settings, BERTH_SERVER_ID: berth-1, BERTH_SERVER_ADVERTISE: "http://berth-1:7070"}
  berth-2:
    <<: *on-local
    ports: ["127.0.0.1:7071:7070"]
    environment: {<<: *local-settings, BERTH_SERVER_ID: berth-2, BERTH_SERVER_ADVERTISE: "http://berth-2:7070"}
  berth-3:
    <<: *on-local
    ports: ["127.0.0.1:7072:7070"]
    environment: {<<: *local-settings, BERTH_SERVER_ID: berth-3, BERTH_SERVER_ADVERTISE: "http://berth-3:7070"}

  etcd-1:
    <<: *etcd
    volumes: ["etcd-1:/data", "etcd-keys:/run/etcd:ro"]
    environment:
      <<: *etcd-settings
      ETCD_NAME: etcd-1
      ETCD_ADVERTISE_CLIENT_URLS: https://etcd-1:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: https://etcd-1:2380
      ETCD_CERT_FILE: /run/etcd/etcd-1.pem
      ETCD_KEY_FILE: /run/etcd/etcd-1-key.pem
      ETCD_PEER_CERT_FILE: /run/etcd/etcd-1.pem
      ETCD_PEER_KEY_FILE: /run/etcd/etcd-1-key.pem
  etcd-2:
    <<: *etcd
    volumes: ["etcd-2:/data", "etcd-keys:/run/etcd:ro"]
    environment:
      <<: *etcd-settings
      ETCD_NAME: etcd-2
      ETCD_ADVERTISE_CLIENT_URLS: https://etcd-2:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: https://etcd-2:2380
      ETCD_CERT_FILE: /run/etcd/etcd-2.pem
      ETCD_KEY_FILE: /run/etcd/etcd-2-key.pem
      ETCD_PEER_CERT_FILE: /run/etcd/etcd-2.pem
      ETCD_PEER_KEY_FILE: /run/etcd/etcd-2-key.pem
  etcd-3:
    <<: *etcd
    volumes: ["etcd-3:/data", "etcd-keys:/run/etcd:ro"]
    environment:
      <<: *etcd-settings
      ETCD_NAME: etcd-3
      ETCD_ADVERTISE_CLIENT_URLS: https://etcd-3:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: https://etcd-3:2380
      ETCD_CERT_FILE: /run/etcd/etcd-3.pem
      ETCD_KEY_FILE: /run/etcd/etcd-3-key.pem
      ETCD_PEER_CERT_FILE: /run/etcd/etcd-3.pem
      ETCD_PEER_KEY_FILE: /run/etcd/etcd-3-key.pem

  # Makes etcd's certificates on the first start, and exits. The CA's key is not kept.
  etcd-keys:
    <<: *confined
    build: {context: ., target: etcd}
    restart: "no"
    network_mode: none
    volumes: ["etcd-keys:/run/etcd"]
    tmpfs: [/tmp]
    working_dir: /run/etcd
    entrypoint:
      - sh
      - -ec
      - |
        test ! -f ca.pem || exit 0
        new="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650"
        $$new -subj /CN=etcd-ca -keyout /tmp/ca-key.pem -out ca.new
        for name in etcd-1 etcd-2 etcd-3 berth; do
          $$new -subj /CN=$$name -CA ca.new -CAkey /tmp/ca-key.pem -keyout $$name-key.pem -out $$name.pem \
            -addext subjectAltName=DNS:$$name,DNS:localhost -addext basicConstraints=CA:FALSE
        done
        mv ca.new ca.pem

  # Tasks run in this container, which has neither the token, nor etcd's keys, nor etcd's network.
  cluster:
    <<: *berth
    command: [local, "--listen=cluster:5050", --allow-plaintext, --secret-file=/run/mesos/secret, --dir=/data/agents]
    volumes: ["cluster:/data", "cluster-secret:/run/mesos"]
    tmpfs: [/tmp]
    healthcheck:
      <<: *probe
      test: [CMD, berth, local, --check, "--listen=cluster:5050", --secret-file=/run/mesos/secret]

  # The profile "mesos": BERTH_MESOS=http://MASTER:5050 docker compose up --wait mesos-1 mesos-2 mesos-3
  mesos-1:
    <<: *on-mesos
    ports: ["127.0.0.1:7080:7070"]
    environment: {<<: *mesos-settings, BERTH_SERVER_ID: mesos-1, BERTH_SERVER_ADVERTISE: "http://mesos-1:7070"}
  mesos-2:
    <<: *on-mesos
    ports: ["127.0.0.1:7081:7070"]
    environment: {<<: *mesos-settings, BERTH_SERVER_ID: mesos-2, BERTH_SERVER_ADVERTISE: "http://mesos-2:7070"}
  mesos-3:
    <<: *on-mesos
    ports: ["127.0.0.1:7082:7070"]
    environment: {<<: *mesos-settings, BERTH_SERVER_ID: mesos-3, BERTH_SERVER_ADVERTISE: "http://mesos-3:7070"}

networks:
  store: {internal: true}

volumes:
  etcd-1:
  etcd-2:
  etcd-3:
  etcd-keys:
  cluster:
  cluster-secret:
