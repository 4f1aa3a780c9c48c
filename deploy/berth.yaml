# /etc/berth/berth.yaml: one replica's settings. `berth server --help` lists them all.
# Only `advertise` and the certificates differ between replicas.

listen: 0.0.0.0:7070
advertise: https://berth-1.example.com:7070
tls_cert: /etc/berth/tls/berth.pem
tls_key: /etc/berth/tls/berth-key.pem
tls_ca: /etc/berth/tls/ca.pem # signed the other replicas' certificates
tokens_file: /etc/berth/tokens.yaml

etcd:
  - https://etcd-1.example.com:2379
  - https://etcd-2.example.com:2379
  - https://etcd-3.example.com:2379
etcd_prefix: /berth/
etcd_ca: /etc/berth/tls/etcd-ca.pem
etcd_cert: /etc/berth/tls/etcd-client.pem
etcd_key: /etc/berth/tls/etcd-client-key.pem
etcd_quota: 2GiB # etcd's --quota-backend-bytes, which it does not report before 3.6

mesos: # or one line, such as `mesos: file:///etc/mesos/zk`
  - http://mesos-1.example.com:5050
  - http://mesos-2.example.com:5050
  - http://mesos-3.example.com:5050
# mesos_ca: /etc/berth/tls/mesos-ca.pem # with https:// above
mesos_principal: berth
mesos_secret_file: /etc/berth/mesos-secret
roles: ["*"]

secrets_dir: /etc/berth/secrets
default_user: nobody
rack_attribute: rack
host_suffix: .example.com
