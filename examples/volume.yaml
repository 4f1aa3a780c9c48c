# A service whose instances each keep a counter on a persistent volume. It needs only a shell.
#
#   berth run examples/volume.yaml --wait
#   berth job restart ledger --wait        # each instance comes back on its own host
#   berth logs ledger                      # and finds its data
#   berth volume list ledger
name: ledger
instances: 3
command: |
  starts=$(($(cat data/starts 2>/dev/null || echo 0) + 1))
  echo $starts > data/starts
  echo "this is start $starts of instance $BERTH_INSTANCE, on $BERTH_HOST"
  exec sleep 86400
resources: {cpus: 0.1, mem: 32MiB}
volumes:
  - {name: data, size: 100MiB}
placement:
  rack_sensitive: true
deploy: {min_healthy: 1s}
